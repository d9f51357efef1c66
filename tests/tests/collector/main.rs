//! `phaseprof collect`, over HTTP and through the commands that read from it.

mod answers;
mod demo;
mod digests;
mod faults;
mod fleet;
mod keeping;
mod limits;
mod naming;
mod page;
mod random_fleet;
mod replicas;
mod running;
mod safety;
mod saved_files;
mod space;
mod versions;

/// Makes a module with one test for each store, of a function that takes an empty store.
macro_rules! on_every_store {
    ($test:ident) => {
        crate::on_every_store!($test: sqlite, clickhouse, chdb);
    };
    ($test:ident: $($store:ident),+) => {
        mod $test {
            $(
                #[test]
                fn $store() {
                    super::$test(profiler_tests::collector::Store::$store());
                }
            )+
        }
    };
}
use on_every_store;
