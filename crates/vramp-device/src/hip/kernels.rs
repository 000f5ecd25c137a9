//! Compiling kernels with hiprtc, and loading each at its first use.

use std::ffi::CString;
use std::ptr::null;

use super::libraries::Compiler;
use super::sys::{self, Handle};
use super::{HipDevice, check};
use crate::library::Library;
use crate::{Error, Kernel, Result};

/// A kernel on one device.
pub(super) struct Loaded {
    name: &'static str,
    pub module: Handle,
    function: Handle,
    /// The runtime may read this for as long as the module lives.
    _code: Vec<u8>,
}

fn c_string(text: String) -> CString {
    CString::new(text).expect("it has no NUL")
}

/// The code object of a kernel for an architecture such as `gfx942`. It needs no GPU.
pub fn compile(kernel: &Kernel, architecture: &str) -> Result<Vec<u8>> {
    Compiler::handle()?;
    let (source, name) = (c_string(kernel.source.concat()), c_string(format!("{}.cu", kernel.name)));
    let target = c_string(format!("--offload-arch={architecture}"));
    let options = [&target, c"-std=c++17", c"-O3", c"-ffp-contract=off"].map(|option| option.as_ptr());
    let (mut program, mut len, mut bytes) = (0, 0, Vec::new());
    let done = |status| if status == sys::COMPILER_SUCCESS { Ok(()) } else { Err(status) };
    // SAFETY: the arguments are C strings that outlive the calls, and each buffer has the size asked for.
    let outcome = unsafe {
        done(sys::hiprtcCreateProgram(&mut program, source.as_ptr(), name.as_ptr(), 0, null(), null()))
            .and_then(|()| {
                let outcome =
                    done(sys::hiprtcCompileProgram(program, options.len() as i32, options.as_ptr()))
                        .and_then(|()| done(sys::hiprtcGetCodeSize(program, &mut len)))
                        .and_then(|()| {
                            bytes = vec![0; len];
                            done(sys::hiprtcGetCode(program, bytes.as_mut_ptr().cast()))
                        });
                if outcome.is_err() && done(sys::hiprtcGetProgramLogSize(program, &mut len)).is_ok() {
                    bytes = vec![0; len + 1];
                    sys::hiprtcGetProgramLog(program, bytes.as_mut_ptr().cast());
                }
                sys::hiprtcDestroyProgram(&mut program);
                outcome
            })
    };
    let Err(status) = outcome else { return Ok(bytes) };
    let log = super::text(&bytes);
    let cause = log.lines().find(|line| line.contains("error")).or(log.lines().next()).unwrap_or("no log");
    Err(Error::Unavailable(format!(
        "hiprtc cannot compile {} for {architecture} (error {status}: {cause}); \
         check that this ROCm supports the GPU, and that TMPDIR can be written",
        kernel.name
    )))
}

impl HipDevice {
    pub(super) fn function(&self, kernel: &'static Kernel) -> Result<Handle> {
        let known = || self.kernels.read().iter().find(|it| it.name == kernel.name).map(|it| it.function);
        if let Some(function) = known() {
            return Ok(function);
        }
        // A compilation takes most of a second, during which paging must be able to launch its hash.
        let _alone = self.compiling.lock();
        if let Some(function) = known() {
            return Ok(function);
        }
        let (code, name) = (compile(kernel, &self.architecture)?, c_string(kernel.name.into()));
        let _scope = self.enter()?;
        // SAFETY: the code is kept with the module, and the name is a C string.
        unsafe {
            let module = call!(hipModuleLoadData(out, code.as_ptr().cast()))?;
            let function = call!(hipModuleGetFunction(out, module, name.as_ptr()))
                .inspect_err(|_| _ = sys::hipModuleUnload(module))?;
            self.kernels.write().push(Loaded { name: kernel.name, module, function, _code: code });
            Ok(function)
        }
    }
}
