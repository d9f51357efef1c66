//! Rust names and inlined calls. Tests know the lines by the comments at their ends.

trait Total {
    fn total(&self);
}

struct Cart;

impl Total for Cart {
    #[inline(never)]
    fn total(&self) {
        prices::add(); // total
        std::hint::black_box(());
    }
}

mod prices {
    #[inline(always)]
    pub fn add() {
        count(); // add
    }

    #[inline(never)]
    fn count() {
        // SAFETY: it only counts a register down.
        unsafe {
            std::arch::asm!("2: dec {0}", "jnz 2b", inout(reg) 1_000_000_000u64 => _);
        }
    }
}

fn main() {
    Cart.total(); // main
    std::hint::black_box(());
}
