; The heap. A call lists what it has allocated, so that no buffer is lost when it fails.
;
; Fresh pages cost more than most kernels that fill them. So a freed buffer of 1 MiB or more
; waits for the next request of its size, in one of 16 slots that hold at most 256 MiB.

@spares = internal global [16 x ptr] zeroinitializer
@spare_bytes = internal global i64 0
@next_slot = internal global i64 0

declare ptr @calloc(i64, i64)
declare ptr @memset(ptr, i32, i64)
declare i64 @usable_size(ptr)
declare i32 @madvise(ptr, i64, i32)
declare i32 @sched_yield()
declare ptr @tsearch(ptr, ptr, ptr)
declare ptr @tdelete(ptr, ptr, ptr)

; Puts a spare buffer, or null, in the slot, and frees the one that was there.
define internal void @replace_spare(ptr %slot, ptr %buffer) {
  %old = atomicrmw xchg ptr %slot, ptr %buffer acq_rel
  %size = call i64 @usable_size(ptr %old)
  atomicrmw sub ptr @spare_bytes, i64 %size monotonic
  call void @free(ptr %old)
  ret void
}

; Frees any buffer of malloc's. A large one takes the place of the oldest spares.
define void @recycle(ptr %buffer) {
entry:
  %size = call i64 @usable_size(ptr %buffer)
  %small = icmp ult i64 %size, u0x100000
  %huge = icmp ugt i64 %size, u0x10000000
  %unwanted = or i1 %small, %huge
  br i1 %unwanted, label %free, label %keep
free:
  call void @free(ptr %buffer)
  ret void
keep:
  atomicrmw add ptr @spare_bytes, i64 %size monotonic
  %first = atomicrmw add ptr @next_slot, i64 1 monotonic
  br label %evict
evict:
  %step = phi i64 [ 0, %keep ], [ %next, %evict ]
  %new = phi ptr [ %buffer, %keep ], [ null, %evict ]
  %number = add i64 %first, %step
  %index = and i64 %number, 15
  %slot = getelementptr ptr, ptr @spares, i64 %index
  call void @replace_spare(ptr %slot, ptr %new)
  %next = add i64 %step, 1
  %total = load atomic i64, ptr @spare_bytes monotonic, align 8
  %over = icmp ugt i64 %total, u0x10000000
  %more = icmp ult i64 %next, 16
  %again = and i1 %over, %more
  br i1 %again, label %evict, label %done
done:
  ret void
}

; A spare buffer of these bytes or an eighth more, or null. The latest is likeliest in a cache.
define internal ptr @take_spare(i64 %bytes) {
entry:
  %end = load atomic i64, ptr @next_slot monotonic, align 8
  %slack = lshr i64 %bytes, 3
  %small = icmp ult i64 %bytes, u0x100000
  br i1 %small, label %none, label %look
look:
  %age = phi i64 [ 1, %entry ], [ %older, %next ]
  %number = sub i64 %end, %age
  %index = and i64 %number, 15
  %slot = getelementptr ptr, ptr @spares, i64 %index
  %buffer = atomicrmw xchg ptr %slot, ptr null acq_rel
  %size = call i64 @usable_size(ptr %buffer)
  %enough = icmp uge i64 %size, %bytes
  %excess = sub i64 %size, %bytes
  %close = icmp ule i64 %excess, %slack
  %fits = and i1 %enough, %close
  br i1 %fits, label %found, label %next
found:
  atomicrmw sub ptr @spare_bytes, i64 %size monotonic
  ret ptr %buffer
next:
  call void @replace_spare(ptr %slot, ptr %buffer)
  %older = add i64 %age, 1
  %more = icmp ule i64 %older, 16
  br i1 %more, label %look, label %none
none:
  ret ptr null
}

; Asks for huge pages from 4 MiB on, as NumPy does. 14 is Linux's MADV_HUGEPAGE.
define internal ptr @with_huge_pages(ptr %buffer, i64 %bytes) {
  %large = icmp uge i64 %bytes, u0x400000
  %exists = icmp ne ptr %buffer, null
  %wanted = and i1 %large, %exists
  br i1 %wanted, label %advise, label %done
advise:
  %address = ptrtoint ptr %buffer to i64
  %negated = sub i64 0, %address
  %padding = and i64 %negated, 65535
  %page = getelementptr i8, ptr %buffer, i64 %padding
  %rest = sub i64 %bytes, %padding
  call i32 @madvise(ptr %page, i64 %rest, i32 14)
  br label %done
done:
  ret ptr %buffer
}

define ptr @allocate(i64 %bytes) {
entry:
  %spare = call ptr @take_spare(i64 %bytes)
  %none = icmp eq ptr %spare, null
  br i1 %none, label %new, label %done
new:
  %plain = call ptr @malloc(i64 %bytes)
  %fresh = call ptr @with_huge_pages(ptr %plain, i64 %bytes)
  br label %done
done:
  %buffer = phi ptr [ %spare, %entry ], [ %fresh, %new ]
  call void @track(ptr %buffer)
  ret ptr %buffer
}

define ptr @allocate_zeroed(i64 %count, i64 %each) {
  %product = call { i64, i1 } @llvm.umul.with.overflow.i64(i64 %count, i64 %each)
  %wrapped = extractvalue { i64, i1 } %product, 0
  %overflows = extractvalue { i64, i1 } %product, 1
  %bytes = select i1 %overflows, i64 -1, i64 %wrapped
  %spare = call ptr @take_spare(i64 %bytes)
  %none = icmp eq ptr %spare, null
  br i1 %none, label %new, label %clear
clear:
  call ptr @memset(ptr %spare, i32 0, i64 %bytes)
  br label %done
new:
  %plain = call ptr @calloc(i64 %count, i64 %each)
  %fresh = call ptr @with_huge_pages(ptr %plain, i64 %bytes)
  br label %done
done:
  %buffer = phi ptr [ %spare, %clear ], [ %fresh, %new ]
  call void @track(ptr %buffer)
  ret ptr %buffer
}

define internal i32 @compare_addresses(ptr %first, ptr %second) {
  %a = ptrtoint ptr %first to i64
  %b = ptrtoint ptr %second to i64
  %order = call i32 @llvm.ucmp.i32.i64(i64 %a, i64 %b)
  ret i32 %order
}

; Whether tsearch or tdelete succeeds on the call's allocations.
define internal i1 @edit(ptr %action, ptr %call, ptr %buffer) {
entry:
  %lock = getelementptr %Call, ptr %call, i32 0, i32 1
  br label %try
try:
  %held = atomicrmw xchg ptr %lock, i32 1 acquire
  %got = icmp eq i32 %held, 0
  br i1 %got, label %locked, label %wait
wait:
  call i32 @sched_yield()
  br label %try
locked:
  %tree = getelementptr %Call, ptr %call, i32 0, i32 2
  %node = call ptr %action(ptr %buffer, ptr %tree, ptr @compare_addresses)
  store atomic i32 0, ptr %lock release, align 4
  %succeeded = icmp ne ptr %node, null
  ret i1 %succeeded
}

define internal void @track(ptr %buffer) {
  %worker = call ptr @current()
  %foreign = icmp eq ptr %worker, null
  br i1 %foreign, label %done, label %check
check:
  %exhausted = icmp eq ptr %buffer, null
  br i1 %exhausted, label %failed, label %record
record:
  %call = load ptr, ptr %worker
  %listed = call i1 @edit(ptr @tsearch, ptr %call, ptr %buffer)
  br i1 %listed, label %done, label %failed
failed:
  call void @free(ptr %buffer)
  call void @fail(i32 -1)
  unreachable
done:
  ret void
}

; Takes the buffer off the list. Gives its size, or -1 if it was not there.
define i64 @forget(ptr %call, ptr %buffer) {
  %listed = call i1 @edit(ptr @tdelete, ptr %call, ptr %buffer)
  br i1 %listed, label %measure, label %absent
measure:
  %size = call i64 @usable_size(ptr %buffer)
  ret i64 %size
absent:
  ret i64 -1
}

define void @deallocate(ptr %buffer) {
  %worker = call ptr @current()
  %foreign = icmp eq ptr %worker, null
  br i1 %foreign, label %done, label %known
known:
  %call = load ptr, ptr %worker
  call i1 @edit(ptr @tdelete, ptr %call, ptr %buffer)
  br label %done
done:
  call void @recycle(ptr %buffer)
  ret void
}

; For a program all of whose buffers are on the list. An argument's allocation is null.
define void @deallocate_listed(ptr %buffer) {
  %worker = call ptr @current()
  %call = load ptr, ptr %worker
  %listed = call i1 @edit(ptr @tdelete, ptr %call, ptr %buffer)
  %argument = icmp eq ptr %buffer, null
  %fine = or i1 %listed, %argument
  br i1 %fine, label %done, label %refuse
refuse:
  call void @fail(i32 -4)
  unreachable
done:
  call void @recycle(ptr %buffer)
  ret void
}

; Empties the list, and if asked frees the buffers on it. A node starts with its key.
define void @release(ptr %call, i32 %buffers_too) {
entry:
  %wanted = icmp ne i32 %buffers_too, 0
  %tree = getelementptr %Call, ptr %call, i32 0, i32 2
  br label %loop
loop:
  %root = load ptr, ptr %tree
  %empty = icmp eq ptr %root, null
  br i1 %empty, label %done, label %step
step:
  %buffer = load ptr, ptr %root
  call i1 @edit(ptr @tdelete, ptr %call, ptr %buffer)
  %unused = select i1 %wanted, ptr %buffer, ptr null
  call void @recycle(ptr %unused)
  br label %loop
done:
  ret void
}
