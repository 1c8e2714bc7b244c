; Teams of threads, on an OpenMP runtime. When a worker fails, the others leave at their next
; barrier: whoever leaves a team attends one last barrier, and the others see from `left_at` that
; it was not a real one.

; The body, its data, the call, `left_at`, and whether the program has barriers.
%Team = type { ptr, ptr, ptr, i64, i1 }

declare ptr @current()
declare i32 @guarded(ptr, ptr, ptr, ptr, ptr)
declare void @leave(i32, i32) noreturn
declare void @fail(i32) noreturn

declare void @GOMP_parallel(ptr, ptr, i32, i32)
declare void @GOMP_barrier()
declare void @GOMP_critical_start()
declare void @GOMP_critical_end()
declare void @GOMP_critical_name_start(ptr)
declare void @GOMP_critical_name_end(ptr)
declare i32 @omp_get_active_level()
declare i32 @omp_get_dynamic()
declare i32 @omp_get_max_active_levels()
declare void @omp_set_dynamic(i32)
declare void @omp_set_max_active_levels(i32)

define internal void @work(ptr %team) {
  %worker = alloca %Worker, align 16
  %fields = load %Team, ptr %team
  %body = extractvalue %Team %fields, 0
  %data = extractvalue %Team %fields, 1
  %call = extractvalue %Team %fields, 2
  %meets = extractvalue %Team %fields, 4
  %outcome = call i32 @guarded(ptr %body, ptr %data, ptr %worker, ptr %call, ptr %team)
  %elsewhere = icmp ne i32 %outcome, 2
  %awaited = and i1 %meets, %elsewhere
  br i1 %awaited, label %last_barrier, label %exit
last_barrier:
  %passed.at = getelementptr %Worker, ptr %worker, i32 0, i32 2
  %passed = load i64, ptr %passed.at
  %next = add i64 %passed, 1
  %left.at = getelementptr %Team, ptr %team, i32 0, i32 3
  store atomic i64 %next, ptr %left.at seq_cst, align 8
  call void @GOMP_barrier()
  br label %exit
exit:
  ret void
}

; OpenMP may grant fewer threads than a team asks for, when it is nested or under OMP_DYNAMIC.
; Those two settings are lifted for a team that states its size.
define internal void @start(ptr %body, ptr %data, i32 %threads, i32 %flags) {
  %stated = icmp ugt i32 %threads, 1
  br i1 %stated, label %ask, label %plain
ask:
  %dynamic = call i32 @omp_get_dynamic()
  %allowed = call i32 @omp_get_max_active_levels()
  %level = call i32 @omp_get_active_level()
  %varies = icmp ne i32 %dynamic, 0
  %too_deep = icmp sge i32 %level, %allowed
  %limited = or i1 %varies, %too_deep
  br i1 %limited, label %lift, label %plain
lift:
  %deeper = add i32 %level, 1
  %levels = select i1 %too_deep, i32 %deeper, i32 %allowed
  call void @omp_set_dynamic(i32 0)
  call void @omp_set_max_active_levels(i32 %levels)
  call void @GOMP_parallel(ptr %body, ptr %data, i32 %threads, i32 %flags)
  call void @omp_set_max_active_levels(i32 %allowed)
  call void @omp_set_dynamic(i32 %dynamic)
  ret void
plain:
  call void @GOMP_parallel(ptr %body, ptr %data, i32 %threads, i32 %flags)
  ret void
}

define internal void @fork(ptr %body, ptr %data, i32 %threads, i32 %flags, i1 %meets) {
  %team = alloca %Team
  %worker = call ptr @current()
  %foreign = icmp eq ptr %worker, null
  br i1 %foreign, label %unguarded, label %count
unguarded:
  call void @start(ptr %body, ptr %data, i32 %threads, i32 %flags)
  ret void
count:
  %many = icmp ugt i32 %threads, 4096
  br i1 %many, label %refuse, label %start
refuse:
  call void @fail(i32 -3)
  unreachable
start:
  %call = load ptr, ptr %worker
  %t0 = insertvalue %Team zeroinitializer, ptr %body, 0
  %t1 = insertvalue %Team %t0, ptr %data, 1
  %t2 = insertvalue %Team %t1, ptr %call, 2
  %t3 = insertvalue %Team %t2, i1 %meets, 4
  store %Team %t3, ptr %team
  call void @start(ptr @work, ptr %team, i32 %threads, i32 %flags)
  %status = load atomic i32, ptr %call seq_cst, align 4
  %fine = icmp eq i32 %status, 0
  br i1 %fine, label %done, label %failed
failed:
  call void @fail(i32 %status)
  unreachable
done:
  ret void
}

define void @parallel(ptr %body, ptr %data, i32 %threads, i32 %flags) {
  call void @fork(ptr %body, ptr %data, i32 %threads, i32 %flags, i1 false)
  ret void
}

define void @parallel_with_barriers(ptr %body, ptr %data, i32 %threads, i32 %flags) {
  call void @fork(ptr %body, ptr %data, i32 %threads, i32 %flags, i1 true)
  ret void
}

define void @barrier() {
  call void @GOMP_barrier()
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
  call void @leave(i32 -2, i32 2)
  unreachable
done:
  ret void
}

; Notes a critical section that the worker is about to enter, so that a failure can end it.
define internal void @hold(ptr %end, ptr %lock) {
  %worker = call ptr @current()
  %foreign = icmp eq ptr %worker, null
  br i1 %foreign, label %done, label %known
known:
  %held = call ptr @malloc(i64 24)
  %exhausted = icmp eq ptr %held, null
  br i1 %exhausted, label %failed, label %note
failed:
  call void @fail(i32 -1)
  unreachable
note:
  %held.at = getelementptr %Worker, ptr %worker, i32 0, i32 4
  %outer = load ptr, ptr %held.at
  %h0 = insertvalue %Held poison, ptr %outer, 0
  %h1 = insertvalue %Held %h0, ptr %end, 1
  %h2 = insertvalue %Held %h1, ptr %lock, 2
  store %Held %h2, ptr %held
  store ptr %held, ptr %held.at
  br label %done
done:
  ret void
}

define internal void @let_go() {
  %worker = call ptr @current()
  %foreign = icmp eq ptr %worker, null
  br i1 %foreign, label %done, label %known
known:
  %held.at = getelementptr %Worker, ptr %worker, i32 0, i32 4
  %held = load ptr, ptr %held.at
  %outer = load ptr, ptr %held
  store ptr %outer, ptr %held.at
  call void @free(ptr %held)
  br label %done
done:
  ret void
}

define void @start_critical(ptr %lock) {
  call void @hold(ptr @end_critical, ptr %lock)
  call void @GOMP_critical_name_start(ptr %lock)
  ret void
}

define void @end_critical(ptr %lock) {
  call void @GOMP_critical_name_end(ptr %lock)
  call void @let_go()
  ret void
}

define void @start_unnamed_critical() {
  call void @hold(ptr @end_unnamed_critical, ptr null)
  call void @GOMP_critical_start()
  ret void
}

define void @end_unnamed_critical(ptr %ignored) {
  call void @GOMP_critical_end()
  call void @let_go()
  ret void
}
