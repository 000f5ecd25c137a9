//! Driver functions that are neither hooked nor known to be harmless, as a newer driver has them.
//!
//! The CUDA runtime looks up every function that it knows, so a lookup means nothing. The program gets a
//! thunk instead, which reports a call and then jumps to the driver with its arguments untouched.

use std::ffi::c_void;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, Ordering};

use vramp_runtime::Mode;

use crate::{process, report};

const THUNKS: usize = 1024;
const THUNK_BYTES: usize = 16;
/// How many integer arguments travel in registers.
const REGISTERS: usize = if cfg!(target_arch = "x86_64") { 6 } else { 8 };

struct Function {
    name: Box<str>,
    address: usize,
    was_called: AtomicBool,
    had_heap_address: AtomicBool,
}

/// What each thunk stands for. They are taken in order, and for good.
static FUNCTIONS: [OnceLock<Function>; THUNKS] = [const { OnceLock::new() }; THUNKS];

/// The thunk for the driver's function at `address`.
#[cold]
pub fn watch(name: &str, address: *mut c_void) -> *mut c_void {
    let new = || Function {
        name: name.into(),
        address: address as usize,
        was_called: AtomicBool::new(false),
        had_heap_address: AtomicBool::new(false),
    };
    let is_it = |function: &Function| function.address == address as usize && *function.name == *name;
    match FUNCTIONS.iter().position(|slot| is_it(slot.get_or_init(new))) {
        Some(index) => (thunks as *mut c_void).wrapping_byte_add(index * THUNK_BYTES),
        None => {
            report::notice("the driver has more unknown functions than vramp can watch; upgrade vramp");
            address
        }
    }
}

/// Reports a call of the thunk with this index, and gives the function to go on to. The call is not
/// refused: how many arguments it has is unknown, so an address may be left over in a register.
extern "C" fn note_call(index: usize, arguments: &[u64; REGISTERS]) -> usize {
    let Function { name, address, was_called, had_heap_address } = FUNCTIONS[index].wait();
    let is_first = |flag: &AtomicBool| !flag.swap(true, Ordering::Relaxed);
    _ = std::panic::catch_unwind(|| {
        let (is_first_call, settings) =
            (is_first(was_called), process::settings().map(|(settings, _)| settings));
        let way_out = match settings.map(|settings| settings.mode) {
            Ok(Mode::Safe) => "upgrade vramp",
            _ => "use --safe, or upgrade vramp",
        };
        if arguments.iter().any(|&word| process::owner_of(word).is_some()) {
            if is_first(had_heap_address) {
                report::say(format_args!(
                    "error: {name}, which vramp does not know, was called with what looks like a paged address, and may fault or give wrong results; {way_out}"
                ));
            }
        } else if is_first_call && settings.is_ok_and(|settings| !settings.quiet) {
            report::say(format_args!(
                "the program calls {name}, which vramp does not know and passes on; if it uses device memory, {way_out}"
            ));
        }
    });
    *address
}

/// `THUNKS` entry points, `THUNK_BYTES` apart. Each passes its index to a common tail, which keeps the
/// registers that can hold arguments across `note_call`, and leaves the stack as it found it.
#[unsafe(naked)]
unsafe extern "C" fn thunks() {
    #[cfg(target_arch = "x86_64")]
    std::arch::naked_asm!(
        ".set .Lthunk, 0",
        ".rept {count}",
        // The jump is spelled out, since an assembler would shorten the last ones.
        "endbr64", "mov r11d, offset .Lthunk", ".byte 0xe9", ".long 2f - . - 4", "int3",
        ".set .Lthunk, .Lthunk + 1",
        ".endr",
        "2:", "push rax", "push r9", "push r8", "push rcx", "push rdx", "push rsi", "push rdi",
        "mov rdi, r11", "mov rsi, rsp", "sub rsp, 128",
        ".irp n, 0,1,2,3,4,5,6,7", r"movups [rsp + 16 * \n], xmm\n", ".endr",
        "call {note}", "mov r11, rax",
        ".irp n, 0,1,2,3,4,5,6,7", r"movups xmm\n, [rsp + 16 * \n]", ".endr",
        "add rsp, 128", "pop rdi", "pop rsi", "pop rdx", "pop rcx", "pop r8", "pop r9", "pop rax", "jmp r11",
        count = const THUNKS, note = sym note_call,
    );
    #[cfg(target_arch = "aarch64")]
    std::arch::naked_asm!(
        ".set .Lthunk, 0",
        ".rept {count}",
        // The hint is `bti c`.
        "hint #34", "mov x17, #.Lthunk", "b 2f", "nop",
        ".set .Lthunk, .Lthunk + 1",
        ".endr",
        "2:", "stp x0, x1, [sp, #-208]!", "stp x2, x3, [sp, #16]", "stp x4, x5, [sp, #32]",
        "stp x6, x7, [sp, #48]", "stp x8, x30, [sp, #64]", "stp q0, q1, [sp, #80]", "stp q2, q3, [sp, #112]",
        "stp q4, q5, [sp, #144]", "stp q6, q7, [sp, #176]",
        "mov x0, x17", "mov x1, sp", "bl {note}", "mov x16, x0",
        "ldp q6, q7, [sp, #176]", "ldp q4, q5, [sp, #144]", "ldp q2, q3, [sp, #112]", "ldp q0, q1, [sp, #80]",
        "ldp x8, x30, [sp, #64]", "ldp x6, x7, [sp, #48]", "ldp x4, x5, [sp, #32]", "ldp x2, x3, [sp, #16]",
        "ldp x0, x1, [sp], #208", "br x16",
        count = const THUNKS, note = sym note_call,
    );
}

#[cfg(test)]
mod tests {
    use super::*;

    extern "C" fn negate(value: i64) -> i64 {
        -value
    }

    #[test]
    fn every_thunk_forwards_and_a_lookup_beyond_them_still_works() {
        let address = negate as *mut c_void;
        for (index, slot) in FUNCTIONS.iter().enumerate() {
            let thunk = watch(&format!("cu{index}"), address);
            let function = slot.get().unwrap();
            // It has been reported already, as far as `note_call` knows.
            function.was_called.store(true, Ordering::Relaxed);
            // SAFETY: a thunk has the signature of its function.
            let thunk = unsafe { std::mem::transmute::<*mut c_void, extern "C" fn(i64) -> i64>(thunk) };
            assert_eq!(thunk(index as i64), -(index as i64));
        }
        assert_eq!(watch("cu0", address), thunks as *mut c_void);
        assert_eq!(watch("cuOneTooMany", address), address);
    }
}
