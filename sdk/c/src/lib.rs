//! Saltline's SDK as a C library. `include/saltline.h` is generated from these files.

mod client;
mod metric;
mod options;
mod status;

#[cfg(test)]
mod tests {
    #[test]
    fn the_header_is_up_to_date() {
        let folder = std::path::Path::new(env!("CARGO_MANIFEST_DIR"));
        let config = cbindgen::Config::from_file(folder.join("cbindgen.toml")).unwrap();
        let builder =
            cbindgen::Builder::new().with_config(config).with_src(folder.join("src/lib.rs"));
        let has_changed =
            builder.generate().unwrap().write_to_file(folder.join("include/saltline.h"));
        assert!(!has_changed, "the header was out of date, and has been written again");
    }
}
