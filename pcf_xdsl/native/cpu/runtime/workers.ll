; Running code so that a failure returns to Python. Each thread that works for a call has a
; %Worker, found through a thread-specific key, and leaves by longjmp when it fails.

@worker_key = global i64 0
@stack_key = global i64 0

declare ptr @pthread_getspecific(i64)
declare i32 @pthread_setspecific(i64, ptr)
declare ptr @pthread_self()
declare extern_weak i32 @pthread_getattr_np(ptr, ptr)
declare i32 @pthread_attr_getstack(ptr, ptr, ptr)
declare i32 @pthread_attr_destroy(ptr)
declare i32 @_setjmp(ptr) returns_twice
declare void @_longjmp(ptr, i32) noreturn
declare void @abort() noreturn

; Null on a thread that C code started.
define ptr @current() {
  %key = load i64, ptr @worker_key
  %worker = call ptr @pthread_getspecific(i64 %key)
  ret ptr %worker
}

; Gives 0 if the body returns, and else what it passed to `leave`.
define i32 @guarded(ptr %body, ptr %data, ptr %worker, ptr %call, ptr %team) {
  %key = load i64, ptr @worker_key
  %outer = call ptr @current()
  store ptr %call, ptr %worker
  %team.at = getelementptr %Worker, ptr %worker, i32 0, i32 1
  store ptr %team, ptr %team.at
  %passed.at = getelementptr %Worker, ptr %worker, i32 0, i32 2
  store i64 0, ptr %passed.at
  %held.at = getelementptr %Worker, ptr %worker, i32 0, i32 4
  store ptr null, ptr %held.at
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
  ret i32 %outcome
}

define void @run(ptr %entry, ptr %frame, ptr %call) {
  %worker = alloca %Worker, align 16
  call i32 @guarded(ptr %entry, ptr %frame, ptr %worker, ptr %call, ptr null)
  ret void
}

; Ends the critical sections that the worker is in, and returns from its `guarded`.
define void @leave(i32 %status, i32 %outcome) noreturn {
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
  %none = icmp eq ptr %held, null
  br i1 %none, label %go, label %unlock
unlock:
  %section = load %Held, ptr %held
  %end = extractvalue %Held %section, 1
  %lock = extractvalue %Held %section, 2
  call void %end(ptr %lock)
  br label %locks
go:
  %jump = getelementptr %Worker, ptr %worker, i32 0, i32 3
  call void @_longjmp(ptr %jump, i32 %outcome)
  unreachable
}

define void @fail(i32 %status) noreturn {
  call void @leave(i32 %status, i32 1)
  unreachable
}

; The lowest address of this thread's stack, or 1 if the system does not tell.
define internal ptr @stack_end() {
  %attributes = alloca [32 x i64]
  %end.at = alloca ptr
  %size.at = alloca i64
  %key = load i64, ptr @stack_key
  %known = call ptr @pthread_getspecific(i64 %key)
  %first = icmp eq ptr %known, null
  br i1 %first, label %start, label %cached
cached:
  ret ptr %known
start:
  store ptr inttoptr (i64 1 to ptr), ptr %end.at
  %absent = icmp eq ptr @pthread_getattr_np, null
  br i1 %absent, label %done, label %ask
ask:
  %thread = call ptr @pthread_self()
  %error = call i32 @pthread_getattr_np(ptr %thread, ptr %attributes)
  %failed = icmp ne i32 %error, 0
  br i1 %failed, label %done, label %read
read:
  call i32 @pthread_attr_getstack(ptr %attributes, ptr %end.at, ptr %size.at)
  call i32 @pthread_attr_destroy(ptr %attributes)
  br label %done
done:
  %end = load ptr, ptr %end.at
  call i32 @pthread_setspecific(i64 %key, ptr %end)
  ret ptr %end
}

; The bytes of the stack that this thread has left.
define i64 @stack_left() {
  %here = alloca i8
  %end = call ptr @stack_end()
  %top = ptrtoint ptr %here to i64
  %bottom = ptrtoint ptr %end to i64
  %left = sub i64 %top, %bottom
  ret i64 %left
}
