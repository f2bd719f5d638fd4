fn main() {
    println!("cargo::rerun-if-changed=src/escape.c");
    cc::Build::new().file("src/escape.c").compile("paceline_escape");
}
