; The types of the runtime. A call's status is 0, the number of a failed check, or one of:
;   -1  out of memory             -3  too many threads
;   -2  a barrier was skipped     -4  a wrong free

; The status, a lock on the allocations, and the live allocations as a tree for tsearch.
%Call = type { i32, i32, ptr }
; The call, the team or null, the number of barriers passed, room for any jmp_buf, and the
; innermost critical section that it is in.
%Worker = type { ptr, ptr, i64, [128 x i64], ptr }
; A critical section: the one around it, the function that ends it, and its lock.
%Held = type { ptr, ptr, ptr }

declare ptr @malloc(i64)
declare void @free(ptr)
