// Leaks 4242 bytes.
mod shop {
    #[inline(never)]
    pub fn stock(count: usize) -> Vec<u8> {
        let mut shelf = Vec::with_capacity(count);
        shelf.push(7);
        shelf
    }
}

fn main() {
    let shelf = shop::stock(4241 + std::env::args().count());
    std::mem::forget(unsafe { std::ptr::read_volatile(&shelf) });
    std::mem::forget(shelf);
}
