//! Finds libheaptap through pkg-config.

use std::env;
use std::process::{exit, Command};

fn main() {
    println!("cargo:rerun-if-changed=build.rs");
    for name in ["PKG_CONFIG", "PKG_CONFIG_PATH", "PKG_CONFIG_SYSROOT_DIR"] {
        println!("cargo:rerun-if-env-changed={name}");
    }

    let program = env::var_os("PKG_CONFIG").unwrap_or_else(|| "pkg-config".into());
    let folder = match Command::new(program)
        .args(["--variable=libdir", "heaptap"])
        .output()
    {
        Ok(output) if output.status.success() => String::from_utf8_lossy(&output.stdout)
            .trim()
            .replace("\\ ", " "),
        _ => {
            eprintln!(
                "pkg-config cannot find heaptap; install both, or set PKG_CONFIG_PATH to the \
                 folder that has heaptap.pc"
            );
            exit(1);
        }
    };

    // Linked statically, a program runs wherever it is copied.
    println!("cargo:rerun-if-changed={folder}/libheaptap.a");
    println!("cargo:rustc-link-search=native={folder}");
    println!("cargo:rustc-link-lib=static=heaptap");
}
