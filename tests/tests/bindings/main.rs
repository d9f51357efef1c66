//! The library as users get it: installed outside the checkout, in each of its languages.

mod c;
mod example;
mod python;
mod rust;
