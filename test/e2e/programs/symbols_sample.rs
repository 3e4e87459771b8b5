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
    std::hint::black_box(shop::sell(std::env::args().count()));
}
