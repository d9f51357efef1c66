//! Against the demanglers of LLVM and binutils, on all the functions of real code.

use std::fs;
use std::process::Command;

use profiler_tests::process::stdout_of;
use profiler_tests::tools::apt;
use profiler_tests::workload;
use regex::Regex;

use super::{LONGEST, demangle};

#[test]
#[rustfmt::skip]
fn gives_the_names_in_the_source() {
    for (symbol, name) in [
        ("_ZN4shop4Cart5totalEi", "shop::Cart::total"),
        ("_ZN4shop4Cart5totalEi.isra.0.cold", "shop::Cart::total"),
        ("_ZN4shop4Cart5totalEi$plt", "shop::Cart::total$plt"),
        ("_ZN4core3ptr13drop_in_place17h0123456789abcdefE.llvm.77", "core::ptr::drop_in_place"),
        ("_RNvCs1234_7mycrate3foo", "mycrate::foo"),
        ("ServerLoop.isra.0", "ServerLoop"),
        ("memcpy@@GLIBC_2.14", "memcpy"),
        ("main.part", "main.part"),
        ("main.run.func1.2", "main.run.func1.2"),
        ("i", "i"),
        ("_Znonsense", "_Znonsense"),
        ("_ZGVbN2v_sin", "_ZGVbN2v_sin"),
        ("_ZN4shop7deliverEv.resume", "shop::deliver"),
        ("_ZThn8_N4shop4Both4copyEv", "non-virtual thunk to shop::Both::copy"),
        ("___ZN4shop3payEv_block_invoke_2", "invocation function for block in shop::pay"),
        ("_ZN4shopW5storeW4till4Cart3addES2_", "shop::Cart@store.till::add"),
        ("_ZGIW5storeWP4till", "initializer for module store:till"),
        ("_ZNH4Cart5totalERS_", "Cart::total"),
        ("_ZN4ItemcvPT_IcEEv", "Item::operator char*<char>"),
        ("_ZN4shopli6_centsEy", "shop::operator\"\" _cents"),
        ("_Z4packIXtl4SizeLi3ELi4EEEEvv", "pack<Size{3, 4}>"),
        ("_Z4packIXtl4Sizedi1wLi3EEEEvv", "pack<Size{.w=3}>"),
        ("_Z1fILj2ELin3ELb1EJEEvv", "f<(unsigned int)2, -3, true>"),
        ("_Z1fIPFPA4_icEM1AKDoFivEEvv", "f<int (*(*)(char)) [4], int (A::*)() const noexcept>"),
        ("_ZZ1fvENKUlTyT_T0_E_clIicEEDaS_S0_", "f()::{lambda<typename $T0>($T0, auto:1)#1}::operator()<int, char> const"),
        ("_ZZ1fIJRicEEvDpOT_EN1A1gEv", "f<int&, char>(int&, char&&)::A::g"),
        ("_ZZ1fI1AEvNSt9enable_ifIXsr1BIT_E1xEvE4typeEEN1C1gEv", "f<A>(std::enable_if<B<A>::x, void>::type)::C::g"),
    ] {
        assert_eq!(&*demangle(symbol.as_bytes()), name);
    }
}

#[test]
fn a_name_that_is_too_long_loses_its_inner_arguments() {
    // Each argument is a pair of the one before it.
    let pairs: String =
        "123456789ABCDEFGHIJKLMNOPQRSTUV".chars().map(|it| format!("S0_IS{it}_S{it}_E")).collect();
    let name = demangle(format!("_Z1fI1PIiiE{pairs}Evv").as_bytes());
    assert!(name.starts_with("f<P<int, int>, P<P<int, int>, P<int, int> >, P<P<P<...>"), "{name}");
    for start in ["P", "1AI", "Z", "Xnt", "J", "DTng", "U1a", "Tt"] {
        let endless = format!("_Z1fI{}", start.repeat(20_000));
        assert_eq!(*demangle(endless.as_bytes()), endless[..LONGEST]);
    }
}

/// Without what the tools spell in different ways.
fn plain(name: &str, noise: &Regex) -> String {
    noise.replace_all(name, "").replace("decltype(nullptr)", "std::nullptr_t")
}

#[test]
fn every_function_of_llvm_and_of_a_cxx20_program() {
    apt(&["clang-19", "llvm-19"]);
    let folder = tempfile::tempdir().unwrap();
    let shell = |script: &str| {
        let mut shell = Command::new("sh");
        shell.args(["-ec", script]).env("SOURCE", workload::source("stacks/modern.cpp"));
        stdout_of(shell.current_dir(&folder))
    };
    shell(
        "for cxx in g++ clang++-19; do $cxx -std=c++20 -w -c $SOURCE -o $cxx.o; done
         (nm *.o; nm -D --without-symbol-versions /usr/lib/*/libLLVM-19.so) |
         awk '$2 ~ /[tTW]/ && $3 ~ /^_Z/ { print $3 }' | sort -u > symbols",
    );
    let symbols = fs::read_to_string(folder.path().join("symbols")).unwrap();
    let (llvm, gnu) = (shell("llvm-cxxfilt-19 -p < symbols"), shell("c++filt -pi < symbols"));
    let literals = r"\((unsigned )?(int|long|long long)\)\b|u?l?l?\b";
    let noise = Regex::new(&format!("(?-u)( const| &&?)+$|{literals}| ")).unwrap();
    let (mut all, mut others) = (0, Vec::new());
    for ((symbol, llvm), gnu) in symbols.lines().zip(llvm.lines()).zip(gnu.lines()) {
        let ours = demangle(symbol.as_bytes());
        assert!(*ours != *symbol || (llvm == symbol && gnu == symbol), "{symbol} is {llvm}");
        // They show a thunk's parameters.
        let is_ours = |theirs: &str| {
            *ours == *theirs
                || plain(&ours, &noise) == plain(theirs, &noise)
                || ours.contains("thunk to ")
                    && plain(theirs, &noise).starts_with(&plain(&ours, &noise))
        };
        all += 1;
        if !is_ours(gnu) && !is_ours(llvm) {
            others.push(format!("{ours}\n{gnu}\n"));
        }
    }
    // The rest have a lambda, which they spell differently, and something that binutils has wrong.
    assert!(
        all > 20_000 && others.len() * 200 < all,
        "{} of {all}:\n{}",
        others.len(),
        others.concat()
    );

    let mut random = fastrand::Rng::with_seed(5);
    for symbol in symbols.lines() {
        let mut bytes = symbol.as_bytes().to_vec();
        for _ in 0..random.usize(1..4) {
            bytes[random.usize(2..symbol.len())] = symbol.as_bytes()[random.usize(..symbol.len())];
        }
        assert!(demangle(&bytes).len() <= LONGEST + "$pltgot".len());
    }
}
