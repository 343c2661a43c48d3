fn main() {
    if std::env::var("CARGO_CFG_TARGET_OS").is_ok_and(|system| system == "linux") {
        println!("cargo::rustc-cdylib-link-arg=-Wl,-soname,libkermes.so.{}", env!("CARGO_PKG_VERSION_MAJOR"));
        // PHP unloads a library after each request, while its stores and their threads live on.
        println!("cargo::rustc-cdylib-link-arg=-Wl,-z,nodelete");
    }
}
