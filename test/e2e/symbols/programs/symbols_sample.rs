// Code to be symbolized, not run.
mod shop {
    #[inline(always)]
    fn stock(count: usize) -> Vec<u64> {
        Vec::with_capacity(count)
    }

    #[inline(never)]
    pub fn sell(count: usize) -> Vec<u64> {
        let mut prices = stock(count);
        prices.push(7);
        prices
    }
}

fn main() {
    let sold = shop::sell(std::env::args().count());
    // Stable in older compilers too, unlike black_box.
    std::mem::forget(unsafe { std::ptr::read_volatile(&sold) });
}
