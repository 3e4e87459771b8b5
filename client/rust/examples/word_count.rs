//! Counts words under a profiled allocator, and prints what that allocator itself has counted.

use heaptap::{Heap, Profiled, Tag};
use std::alloc::{GlobalAlloc, Layout, System};
use std::collections::HashMap;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

/// Any allocator will do. This one counts the bytes that it hands out.
struct Counting(AtomicUsize);

// SAFETY: each call goes to the system's allocator as it came.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        self.0.fetch_add(layout.size(), Relaxed);
        System.alloc(layout)
    }

    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        System.dealloc(block, layout);
    }
}

#[global_allocator]
static ALLOCATOR: Profiled<Counting> = Profiled::new("rust", Counting(AtomicUsize::new(0)));

/// Something that is no memory of Rust's can be a heap too.
static PAGES: Heap = Heap::new("index.pages");

fn count_words(lines: u64) -> HashMap<String, Vec<u64>> {
    let _scope = Tag::new("counting").enter();
    let mut places: HashMap<String, Vec<u64>> = HashMap::new();

    for line in 0..lines {
        let word = format!("word{}", line % 100);
        places.entry(word).or_default().push(line);
    }
    places
}

fn main() {
    let places = count_words(20_000);

    for page in 0..places.len() as u64 {
        PAGES.report_allocation(page, 4096);
    }
    PAGES.report_free(0);
    PAGES.report_free_range(50..=99);

    println!("{} words", places.len());
    println!("{} bytes allocated", ALLOCATOR.inner().0.load(Relaxed));
}
