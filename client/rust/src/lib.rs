//! Reports a program's allocations to the heaptap heap profiler. With no session they cost a few
//! instructions.
//!
//! ```
//! use heaptap::{Profiled, Tag};
//! use std::alloc::System;
//!
//! #[global_allocator]
//! static ALLOCATOR: Profiled<System> = Profiled::new("rust", System);
//!
//! let _scope = Tag::new("checkout").enter();
//! let order = vec![0u8; 4096];
//! ```
#![no_std]
#![warn(missing_docs)]

use core::alloc::{GlobalAlloc, Layout};
use core::marker::PhantomData;
use core::mem::MaybeUninit;
use core::sync::atomic::{AtomicU32, Ordering};

mod ffi {
    use core::ffi::c_void;

    pub const LONGEST_HEAP_NAME: usize = 63;
    pub const LONGEST_TAG: usize = 1000;

    pub type Realloc = [u64; 6];

    extern "C" {
        pub fn AHeapInfo_create(name: *const u8) -> *mut c_void;
        pub fn AHeapProfile_registerHeap(info: *mut c_void) -> u32;
        pub fn AHeapProfile_reportAllocation(heap: u32, id: u64, size: u64) -> bool;
        pub fn AHeapProfile_reportFree(heap: u32, id: u64);
        pub fn heaptap_begin_realloc(call: *mut Realloc, heap: u32, id: u64);
        pub fn heaptap_end_realloc(
            call: *const Realloc,
            id: u64,
            size: u64,
            details: *const c_void,
        ) -> i32;
        pub fn heaptap_free_range(heap: u32, first: u64, last: u64) -> i32;
        pub fn heaptap_tag_named(name: *const u8) -> u32;
        pub fn heaptap_set_tag(tag: u32) -> u32;
    }
}

/// As much of the text as fits before a NUL. It allocates nothing, so an allocator may call it.
fn terminated<const SIZE: usize>(text: &str) -> [u8; SIZE] {
    let mut bytes = [0; SIZE];
    let length = text.len().min(SIZE - 1);

    bytes[..length].copy_from_slice(&text.as_bytes()[..length]);
    bytes
}

/// A named heap, for a pool or an arena that reports its own blocks. A process can have 255, so
/// make each a `static`.
#[derive(Debug)]
pub struct Heap {
    name: &'static str,
    id: AtomicU32,
}

impl Heap {
    const UNREGISTERED: u32 = u32::MAX;

    /// The heap is registered when it is first used.
    ///
    /// # Panics
    ///
    /// If the name is empty or longer than 63 bytes. In a `static`, that fails the build.
    pub const fn new(name: &'static str) -> Self {
        assert!(
            !name.is_empty() && name.len() <= ffi::LONGEST_HEAP_NAME,
            "a heap's name has from 1 to 63 bytes"
        );
        Self {
            name,
            id: AtomicU32::new(Self::UNREGISTERED),
        }
    }

    /// The number by which the C API knows it.
    #[inline]
    pub fn id(&self) -> u32 {
        match self.id.load(Ordering::Acquire) {
            Self::UNREGISTERED => self.register(),
            id => id,
        }
    }

    // The loser of a race leaves an empty heap behind, which costs less than a lock would.
    #[cold]
    fn register(&self) -> u32 {
        let name = terminated::<{ ffi::LONGEST_HEAP_NAME + 1 }>(self.name);
        // SAFETY: the name ends with a NUL, and is copied.
        let id = unsafe { ffi::AHeapProfile_registerHeap(ffi::AHeapInfo_create(name.as_ptr())) };

        self.id
            .compare_exchange(Self::UNREGISTERED, id, Ordering::AcqRel, Ordering::Acquire)
            .map_or_else(|winner| winner, |_| id)
    }

    /// Call it after allocating. `id` is any number that names the block, such as its address.
    #[inline]
    pub fn report_allocation(&self, id: u64, size: usize) {
        // SAFETY: it takes any numbers.
        unsafe { ffi::AHeapProfile_reportAllocation(self.id(), id, size as u64) };
    }

    /// Call it before the id can be handed out again.
    #[inline]
    pub fn report_free(&self, id: u64) {
        // SAFETY: it takes any numbers.
        unsafe { ffi::AHeapProfile_reportFree(self.id(), id) }
    }

    /// Frees every block whose id is in the range, as an arena does when it is reset.
    pub fn report_free_range(&self, ids: core::ops::RangeInclusive<u64>) {
        // SAFETY: it takes any numbers.
        unsafe { ffi::heaptap_free_range(self.id(), *ids.start(), *ids.end()) };
    }
}

/// An allocator that reports what another hands out, as a heap.
#[derive(Debug)]
pub struct Profiled<A> {
    heap: Heap,
    inner: A,
}

impl<A> Profiled<A> {
    /// # Panics
    ///
    /// As [`Heap::new`].
    pub const fn new(name: &'static str, inner: A) -> Self {
        Self {
            heap: Heap::new(name),
            inner,
        }
    }

    /// The allocator that it wraps.
    pub fn inner(&self) -> &A {
        &self.inner
    }

    #[inline]
    fn report(&self, block: *mut u8, layout: Layout) -> *mut u8 {
        if !block.is_null() {
            self.heap.report_allocation(block as u64, layout.size());
        }
        block
    }
}

// SAFETY: each call goes to `inner` as it came. Reporting neither allocates nor unwinds.
unsafe impl<A: GlobalAlloc> GlobalAlloc for Profiled<A> {
    #[inline]
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        self.report(self.inner.alloc(layout), layout)
    }

    #[inline]
    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        self.report(self.inner.alloc_zeroed(layout), layout)
    }

    #[inline]
    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        self.heap.report_free(block as u64);
        self.inner.dealloc(block, layout);
    }

    #[inline]
    unsafe fn realloc(&self, old: *mut u8, layout: Layout, size: usize) -> *mut u8 {
        let mut call = MaybeUninit::uninit();

        ffi::heaptap_begin_realloc(call.as_mut_ptr(), self.heap.id(), old as u64);
        let block = self.inner.realloc(old, layout, size);
        ffi::heaptap_end_realloc(call.as_ptr(), block as u64, size as u64, core::ptr::null());
        block
    }
}

/// A name for what is allocated within a scope, in every heap.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Tag(u32);

impl Tag {
    /// Equal names give equal tags, which last as long as the process. A name is cut at 1,000 bytes
    /// or at a NUL, and the empty one is no tag.
    pub fn new(name: &str) -> Self {
        let name = terminated::<{ ffi::LONGEST_TAG + 1 }>(name);
        // SAFETY: the name ends with a NUL, and is copied.
        Self(unsafe { ffi::heaptap_tag_named(name.as_ptr()) })
    }

    /// Tags what this thread allocates until the scope is dropped.
    pub fn enter(self) -> TagScope {
        TagScope {
            // SAFETY: it takes any number.
            outer: unsafe { ffi::heaptap_set_tag(self.0) },
            on_this_thread: PhantomData,
        }
    }
}

/// It belongs to its thread, and so must not be held across an `await`.
#[derive(Debug)]
#[must_use = "the tag ends when this is dropped"]
pub struct TagScope {
    outer: u32,
    on_this_thread: PhantomData<*const ()>,
}

impl Drop for TagScope {
    fn drop(&mut self) {
        // SAFETY: it takes any number.
        unsafe { ffi::heaptap_set_tag(self.outer) };
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn current() -> Tag {
        Tag(Tag::new("").enter().outer)
    }

    #[test]
    fn scopes_nest() {
        let _outer = Tag::new("outer").enter();
        {
            let _inner = Tag::new("inner").enter();
            assert_eq!(current(), Tag::new("inner"));
        }
        assert_eq!(current(), Tag::new("outer"));
        assert_ne!(Tag::new("inner"), Tag::new("outer"));
    }

    #[test]
    fn a_heap_is_registered_once() {
        static FIRST: Heap = Heap::new("first");
        static SECOND: Heap = Heap::new("second");

        let id = FIRST.id();
        assert_ne!(id, 0);
        assert_ne!(SECOND.id(), id);
        assert_eq!(FIRST.id(), id);
    }
}
