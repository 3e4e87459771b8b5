// A Rust allocator, whose Layout takes two registers.
use std::hint::black_box;

struct Layout {
    align: usize,
    size: usize,
}

struct Bump {
    next: usize,
}

impl Bump {
    #[inline(never)]
    fn take(&mut self, layout: Layout) -> *mut u8 {
        let start = (self.next + layout.align - 1) / layout.align * layout.align;
        self.next = start + layout.size;
        start as *mut u8
    }
}

fn main() {
    let mut bump = Bump { next: 4096 };
    for size in [100, 200] {
        black_box(black_box(&mut bump).take(black_box(Layout { align: 8, size })));
    }
}
