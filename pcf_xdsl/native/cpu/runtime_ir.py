"""What compiled code calls so that a failure returns to Python and no buffer is lost.

Each thread that works for a call has a `%Worker`, found through a thread-specific key, and leaves
by `longjmp` when it fails. A team's other workers leave at their next barrier: whoever leaves a
team attends one last barrier, and the others see from `left_at` that it was not a real one.
"""

OUT_OF_MEMORY, BARRIER_MISSED, TOO_MANY_THREADS, WRONG_FREE = -1, -2, -3, -4
"""The status of a call that the runtime itself stops. Checks have positive numbers."""

MAX_THREADS = 4096

TEXT = f"""
; The status, a lock on the list, and the list of live allocations.
%Call = type {{ i32, i32, ptr }}
%Allocation = type {{ ptr, ptr }}  ; next, buffer
; The call, the team or null, the number of barriers passed, room for any jmp_buf, and the lock
; of the innermost critical section that it is in.
%Worker = type {{ ptr, ptr, i64, [128 x i64], ptr }}
; The body, its data, the call, `left_at`, and whether the program has barriers.
%Team = type {{ ptr, ptr, ptr, i64, i1 }}

@key = global i64 0
@gomp_parallel = global ptr null
@gomp_barrier = global ptr null
@unnamed_lock = internal global ptr null
@no_lock = internal global ptr null

declare ptr @pthread_getspecific(i64)
declare i32 @pthread_setspecific(i64, ptr)
declare i32 @sched_yield()
declare i32 @_setjmp(ptr) returns_twice
declare void @_longjmp(ptr, i32) noreturn
declare void @abort() noreturn
declare ptr @malloc(i64)
declare ptr @calloc(i64, i64)
declare void @free(ptr)

define internal ptr @current() {{
  %key = load i64, ptr @key
  %worker = call ptr @pthread_getspecific(i64 %key)
  ret ptr %worker
}}

; Gives 0 if the body returns, and else what it passed to `leave`.
define internal i32 @guarded(ptr %body, ptr %data, ptr %call, ptr %team) {{
  %worker = alloca %Worker, align 16
  %key = load i64, ptr @key
  %outer = call ptr @current()
  store ptr %call, ptr %worker
  %team.at = getelementptr %Worker, ptr %worker, i32 0, i32 1
  store ptr %team, ptr %team.at
  %passed.at = getelementptr %Worker, ptr %worker, i32 0, i32 2
  store i64 0, ptr %passed.at
  %held.at = getelementptr %Worker, ptr %worker, i32 0, i32 4
  store ptr @no_lock, ptr %held.at
  %jump = getelementptr %Worker, ptr %worker, i32 0, i32 3
  call i32 @pthread_setspecific(i64 %key, ptr %worker)
  %outcome = call i32 @_setjmp(ptr %jump) returns_twice
  %first = icmp eq i32 %outcome, 0
  br i1 %first, label %run, label %done
run:
  call void %body(ptr %data)
  br label %done
done:
  call i32 @pthread_setspecific(i64 %key, ptr %outer)
  %alone = icmp eq ptr %team, null
  %at_barrier = icmp eq i32 %outcome, 2
  %gone = or i1 %alone, %at_barrier
  br i1 %gone, label %exit, label %member
member:
  %meets.at = getelementptr %Team, ptr %team, i32 0, i32 4
  %meets = load i1, ptr %meets.at
  br i1 %meets, label %last_barrier, label %exit
last_barrier:
  %passed = load volatile i64, ptr %passed.at
  %next = add i64 %passed, 1
  %left.at = getelementptr %Team, ptr %team, i32 0, i32 3
  store atomic i64 %next, ptr %left.at seq_cst, align 8
  %barrier = load ptr, ptr @gomp_barrier
  call void %barrier()
  br label %exit
exit:
  ret i32 %outcome
}}

define internal void @leave(i32 %status, i32 %outcome) noreturn {{
  %worker = call ptr @current()
  %foreign = icmp eq ptr %worker, null
  br i1 %foreign, label %nowhere, label %back
nowhere:
  call void @abort()
  unreachable
back:
  %call = load ptr, ptr %worker
  cmpxchg ptr %call, i32 0, i32 %status seq_cst seq_cst
  %held.at = getelementptr %Worker, ptr %worker, i32 0, i32 4
  br label %locks
locks:
  %held = load ptr, ptr %held.at
  %none = icmp eq ptr %held, @no_lock
  br i1 %none, label %go, label %unlock
unlock:
  call void @end_critical(ptr %held)
  br label %locks
go:
  %jump = getelementptr %Worker, ptr %worker, i32 0, i32 3
  call void @_longjmp(ptr %jump, i32 %outcome)
  unreachable
}}

define void @run(ptr %entry, ptr %frame, ptr %call) {{
  call i32 @guarded(ptr %entry, ptr %frame, ptr %call, ptr null)
  ret void
}}

define void @fail(i32 %status) noreturn {{
  call void @leave(i32 %status, i32 1)
  unreachable
}}

define internal void @work(ptr %team) {{
  %fields = load %Team, ptr %team
  %body = extractvalue %Team %fields, 0
  %data = extractvalue %Team %fields, 1
  %call = extractvalue %Team %fields, 2
  call i32 @guarded(ptr %body, ptr %data, ptr %call, ptr %team)
  ret void
}}

define internal void @fork(ptr %body, ptr %data, i32 %threads, i32 %flags, i1 %meets) {{
  %team = alloca %Team
  %parallel = load ptr, ptr @gomp_parallel
  %worker = call ptr @current()
  %foreign = icmp eq ptr %worker, null
  br i1 %foreign, label %unguarded, label %count
unguarded:
  call void %parallel(ptr %body, ptr %data, i32 %threads, i32 %flags)
  ret void
count:
  %many = icmp ugt i32 %threads, {MAX_THREADS}
  br i1 %many, label %refuse, label %start
refuse:
  call void @fail(i32 {TOO_MANY_THREADS})
  unreachable
start:
  %call = load ptr, ptr %worker
  %t0 = insertvalue %Team zeroinitializer, ptr %body, 0
  %t1 = insertvalue %Team %t0, ptr %data, 1
  %t2 = insertvalue %Team %t1, ptr %call, 2
  %t3 = insertvalue %Team %t2, i1 %meets, 4
  store %Team %t3, ptr %team
  call void %parallel(ptr @work, ptr %team, i32 %threads, i32 %flags)
  %status = load atomic i32, ptr %call seq_cst, align 4
  %fine = icmp eq i32 %status, 0
  br i1 %fine, label %done, label %failed
failed:
  call void @fail(i32 %status)
  unreachable
done:
  ret void
}}

define void @parallel(ptr %body, ptr %data, i32 %threads, i32 %flags) {{
  call void @fork(ptr %body, ptr %data, i32 %threads, i32 %flags, i1 false)
  ret void
}}

define void @parallel_with_barriers(ptr %body, ptr %data, i32 %threads, i32 %flags) {{
  call void @fork(ptr %body, ptr %data, i32 %threads, i32 %flags, i1 true)
  ret void
}}

define void @barrier() {{
  %barrier = load ptr, ptr @gomp_barrier
  call void %barrier()
  %worker = call ptr @current()
  %foreign = icmp eq ptr %worker, null
  br i1 %foreign, label %done, label %known
known:
  %team.at = getelementptr %Worker, ptr %worker, i32 0, i32 1
  %team = load ptr, ptr %team.at
  %alone = icmp eq ptr %team, null
  br i1 %alone, label %done, label %member
member:
  %passed.at = getelementptr %Worker, ptr %worker, i32 0, i32 2
  %before = load i64, ptr %passed.at
  %passed = add i64 %before, 1
  store i64 %passed, ptr %passed.at
  %left.at = getelementptr %Team, ptr %team, i32 0, i32 3
  %left = load atomic i64, ptr %left.at seq_cst, align 8
  %deserted = icmp eq i64 %left, %passed
  br i1 %deserted, label %leave, label %done
leave:
  call void @leave(i32 {BARRIER_MISSED}, i32 2)
  unreachable
done:
  ret void
}}

; A taken lock holds its owner's previous one, so that a worker that fails can open them all.
define void @start_critical(ptr %lock) {{
entry:
  %spare = alloca ptr
  store ptr @no_lock, ptr %spare
  %held.at = call ptr @held_or(ptr %spare)
  %outer = load ptr, ptr %held.at
  br label %try
try:
  %exchange = cmpxchg ptr %lock, ptr null, ptr %outer acquire monotonic
  %got = extractvalue {{ ptr, i1 }} %exchange, 1
  br i1 %got, label %done, label %wait
wait:
  call i32 @sched_yield()
  br label %try
done:
  store ptr %lock, ptr %held.at
  ret void
}}

define void @end_critical(ptr %lock) {{
  %spare = alloca ptr
  %held.at = call ptr @held_or(ptr %spare)
  %outer = atomicrmw xchg ptr %lock, ptr null release
  store ptr %outer, ptr %held.at
  ret void
}}

define internal ptr @held_or(ptr %spare) {{
  %worker = call ptr @current()
  %foreign = icmp eq ptr %worker, null
  %held.at = getelementptr %Worker, ptr %worker, i32 0, i32 4
  %place = select i1 %foreign, ptr %spare, ptr %held.at
  ret ptr %place
}}

define void @start_unnamed_critical() {{
  call void @start_critical(ptr @unnamed_lock)
  ret void
}}

define void @end_unnamed_critical() {{
  call void @end_critical(ptr @unnamed_lock)
  ret void
}}

; Gives the address of the list's head.
define internal ptr @lock(ptr %call) {{
entry:
  %lock = getelementptr %Call, ptr %call, i32 0, i32 1
  br label %try
try:
  %held = atomicrmw xchg ptr %lock, i32 1 acquire
  %got = icmp eq i32 %held, 0
  br i1 %got, label %done, label %wait
wait:
  call i32 @sched_yield()
  br label %try
done:
  %head = getelementptr %Call, ptr %call, i32 0, i32 2
  ret ptr %head
}}

define internal void @unlock(ptr %call) {{
  %lock = getelementptr %Call, ptr %call, i32 0, i32 1
  store atomic i32 0, ptr %lock release, align 4
  ret void
}}

define ptr @allocate(i64 %bytes) {{
  %buffer = call ptr @malloc(i64 %bytes)
  call void @track(ptr %buffer)
  ret ptr %buffer
}}

define ptr @allocate_zeroed(i64 %count, i64 %bytes) {{
  %buffer = call ptr @calloc(i64 %count, i64 %bytes)
  call void @track(ptr %buffer)
  ret ptr %buffer
}}

define internal void @track(ptr %buffer) {{
  %worker = call ptr @current()
  %foreign = icmp eq ptr %worker, null
  br i1 %foreign, label %done, label %check
check:
  %node = call ptr @malloc(i64 16)
  %no_buffer = icmp eq ptr %buffer, null
  %no_node = icmp eq ptr %node, null
  %exhausted = or i1 %no_buffer, %no_node
  br i1 %exhausted, label %failed, label %record
failed:
  call void @free(ptr %buffer)
  call void @free(ptr %node)
  call void @fail(i32 {OUT_OF_MEMORY})
  unreachable
record:
  %call = load ptr, ptr %worker
  %head = call ptr @lock(ptr %call)
  %next = load ptr, ptr %head
  store ptr %next, ptr %node
  %buffer.at = getelementptr %Allocation, ptr %node, i32 0, i32 1
  store ptr %buffer, ptr %buffer.at
  store ptr %node, ptr %head
  call void @unlock(ptr %call)
  br label %done
done:
  ret void
}}

; Takes the buffer off the list, and gives it back if it was there, or else null.
define ptr @forget(ptr %call, ptr %buffer) {{
entry:
  %head = call ptr @lock(ptr %call)
  br label %search
search:
  %link = phi ptr [ %head, %entry ], [ %node, %compare ]
  %node = load ptr, ptr %link
  %end = icmp eq ptr %node, null
  br i1 %end, label %done, label %compare
compare:
  %listed.at = getelementptr %Allocation, ptr %node, i32 0, i32 1
  %listed = load ptr, ptr %listed.at
  %same = icmp eq ptr %listed, %buffer
  br i1 %same, label %unlink, label %search
unlink:
  %next = load ptr, ptr %node
  store ptr %next, ptr %link
  br label %done
done:
  %found = phi ptr [ null, %search ], [ %buffer, %unlink ]
  call void @unlock(ptr %call)
  call void @free(ptr %node)
  ret ptr %found
}}

define void @deallocate(ptr %buffer) {{
  %worker = call ptr @current()
  %foreign = icmp eq ptr %worker, null
  br i1 %foreign, label %done, label %known
known:
  %call = load ptr, ptr %worker
  call ptr @forget(ptr %call, ptr %buffer)
  br label %done
done:
  call void @free(ptr %buffer)
  ret void
}}

; For a program all of whose buffers are on the list. An argument's allocation is null.
define void @deallocate_listed(ptr %buffer) {{
  %worker = call ptr @current()
  %call = load ptr, ptr %worker
  %found = call ptr @forget(ptr %call, ptr %buffer)
  %listed = icmp eq ptr %found, %buffer
  br i1 %listed, label %done, label %refuse
refuse:
  call void @fail(i32 {WRONG_FREE})
  unreachable
done:
  call void @free(ptr %buffer)
  ret void
}}

; Frees a list of allocations, and if asked the buffers on it.
define void @release(ptr %first, i32 %buffers_too) {{
entry:
  %wanted = icmp ne i32 %buffers_too, 0
  br label %loop
loop:
  %node = phi ptr [ %first, %entry ], [ %next, %step ]
  %end = icmp eq ptr %node, null
  br i1 %end, label %done, label %step
step:
  %next = load ptr, ptr %node
  %buffer.at = getelementptr %Allocation, ptr %node, i32 0, i32 1
  %buffer = load ptr, ptr %buffer.at
  %unused = select i1 %wanted, ptr %buffer, ptr null
  call void @free(ptr %unused)
  call void @free(ptr %node)
  br label %loop
done:
  ret void
}}

; LLVM calls these two to round to bf16, and only recent C runtimes have them.
define bfloat @round_to_bf16(float %value) {{
  %bits = bitcast float %value to i32
  %high = lshr i32 %bits, 16
  %odd = and i32 %high, 1
  %half = add i32 %odd, 32767
  %sum = add i32 %bits, %half
  %rounded = lshr i32 %sum, 16
  %quiet = or i32 %high, 64
  %nan = fcmp uno float %value, 0.0
  %chosen = select i1 %nan, i32 %quiet, i32 %rounded
  %short = trunc i32 %chosen to i16
  %result = bitcast i16 %short to bfloat
  ret bfloat %result
}}

; Rounding to the odd float first keeps the second rounding from meeting a false tie.
define bfloat @round_double_to_bf16(double %value) {{
  %nearest = fptrunc double %value to float
  %back = fpext float %nearest to double
  %back.bits = bitcast double %back to i64
  %value.bits = bitcast double %value to i64
  %inexact = fcmp one double %back, %value
  %larger = icmp ugt i64 %back.bits, %value.bits
  %overshot = and i1 %inexact, %larger
  %down = zext i1 %overshot to i32
  %sticky = zext i1 %inexact to i32
  %bits = bitcast float %nearest to i32
  %truncated = sub i32 %bits, %down
  %odd.bits = or i32 %truncated, %sticky
  %odd = bitcast i32 %odd.bits to float
  %result = call bfloat @round_to_bf16(float %odd)
  ret bfloat %result
}}
"""
