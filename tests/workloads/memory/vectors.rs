//! Allocates 8 MiB in vectors, and gives half of it back.

#[inline(never)]
fn by_vector() {
    for round in 0..64 {
        let vector = std::hint::black_box(Vec::<u8>::with_capacity(128 << 10));
        if round % 2 == 0 {
            std::mem::forget(vector);
        }
    }
}

fn main() {
    by_vector();
}
