//! Tells, without starting cuFile, whether it could do better here than copy through host memory.

use std::path::Path;

pub fn is_set_up() -> bool {
    let path = std::env::var_os("CUFILE_ENV_PATH_JSON").filter(|path| !path.is_empty());
    let settings = std::fs::read(path.unwrap_or("/etc/cufile.json".into())).unwrap_or_default();
    let has_module = Path::new("/proc/driver/nvidia-fs/version").exists();
    judge(has_module, &String::from_utf8_lossy(&settings), |name| std::env::var(name).ok())
}

/// cuFile is direct through the `nvidia-fs` module, or else through the kernel's P2PDMA if asked to be.
fn judge(has_module: bool, settings: &str, variable: impl Fn(&str) -> Option<String>) -> bool {
    let is_on = |name, key| match variable(name) {
        Some(value) => value.eq_ignore_ascii_case("true"),
        None => is_true_anywhere(settings, key),
    };
    (has_module || is_on("CUFILE_USE_PCIP2PDMA", "use_pci_p2pdma"))
        && !is_on("CUFILE_FORCE_COMPAT_MODE", "force_compat_mode")
}

/// `cufile.json` has comments, which a JSON parser would refuse.
fn is_true_anywhere(settings: &str, key: &str) -> bool {
    let code = settings.lines().flat_map(|line| line.split("//").take(1)).flat_map(str::split_whitespace);
    code.collect::<String>().contains(&format!("\"{key}\":true"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_takes_the_module_or_p2pdma_and_no_forced_compatibility() {
        let only = |wanted: &'static str, value: &'static str| {
            move |name: &str| (name == wanted).then(|| value.to_owned())
        };
        let p2p = "{ \"properties\": {\r\n // for NVMe\r\n \"use_pci_p2pdma\" :\ttrue } }";
        assert!(!judge(false, "", |_| None));
        assert!(judge(true, "", |_| None));
        assert!(judge(false, p2p, |_| None));
        assert!(!judge(false, "\"use_pci_p2pdma\": false, // \"use_pci_p2pdma\": true", |_| None));
        assert!(judge(false, "", only("CUFILE_USE_PCIP2PDMA", "true")));
        assert!(!judge(false, p2p, only("CUFILE_USE_PCIP2PDMA", "false")));
        assert!(!judge(true, "\"force_compat_mode\": true", |_| None));
        assert!(!judge(true, p2p, only("CUFILE_FORCE_COMPAT_MODE", "TRUE")));
    }
}
