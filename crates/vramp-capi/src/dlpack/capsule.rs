//! DLPack's records, and the Python capsules that carry them. Neither destructor runs Python code.

use std::ffi::{CStr, c_char, c_int, c_void};
use std::ptr::null_mut;
use std::sync::OnceLock;

use super::holds::Hold;

const LEGACY_NAME: &CStr = c"dltensor";
const VERSIONED_NAME: &CStr = c"dltensor_versioned";
/// The first version with 8-bit floats.
const VERSION: [u32; 2] = [1, 1];
const IS_COPIED: u64 = 2;

type Object = *mut c_void;

/// `PyCapsule_New`, `PyCapsule_IsValid` and `PyCapsule_GetPointer`.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct Python {
    new: unsafe extern "C" fn(*mut c_void, *const c_char, unsafe extern "C" fn(Object)) -> Object,
    is_valid: unsafe extern "C" fn(Object, *const c_char) -> c_int,
    pointer: unsafe extern "C" fn(Object, *const c_char) -> *mut c_void,
}

static PYTHON: OnceLock<Python> = OnceLock::new();

/// `DLTensor`.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct Tensor {
    data: *mut c_void,
    device: [i32; 2],
    ndim: i32,
    dtype: u32,
    shape: *const i64,
    strides: *const i64,
    byte_offset: u64,
}

/// `DLManagedTensor`.
#[repr(C)]
struct Legacy {
    tensor: Tensor,
    context: *mut Context,
    deleter: unsafe extern "C" fn(*mut Legacy),
}

/// `DLManagedTensorVersioned`.
#[repr(C)]
struct Versioned {
    version: [u32; 2],
    context: *mut Context,
    deleter: unsafe extern "C" fn(*mut Versioned),
    flags: u64,
    tensor: Tensor,
}

/// What a record keeps alive. An array with no elements has no hold.
struct Context {
    hold: Option<Box<Hold>>,
    /// The shape, then the strides.
    numbers: Vec<i64>,
}

/// # Safety
/// The context must be of a record that is being deleted.
unsafe fn end(context: *mut Context) {
    // SAFETY: it came from a box, and a record is deleted once.
    if let Some(hold) = unsafe { Box::from_raw(context) }.hold {
        hold.release();
    }
}

unsafe extern "C" fn delete_legacy(record: *mut Legacy) {
    // SAFETY: DLPack has the record's owner call this once.
    unsafe { end(Box::from_raw(record).context) }
}

unsafe extern "C" fn delete_versioned(record: *mut Versioned) {
    // SAFETY: as above.
    unsafe { end(Box::from_raw(record).context) }
}

/// A consumer that takes the record renames the capsule.
unsafe extern "C" fn destroy(capsule: Object) {
    let Some(python) = PYTHON.get() else { return };
    // SAFETY: Python calls this with the GIL, and a capsule that has its first name still owns its
    // record. Neither call touches an exception that is being raised.
    unsafe {
        if (python.is_valid)(capsule, LEGACY_NAME.as_ptr()) != 0 {
            delete_legacy((python.pointer)(capsule, LEGACY_NAME.as_ptr()).cast());
        } else if (python.is_valid)(capsule, VERSIONED_NAME.as_ptr()) != 0 {
            delete_versioned((python.pointer)(capsule, VERSIONED_NAME.as_ptr()).cast());
        }
    }
}

/// Moves a hold into a new capsule, and leaves null in its place. Null means a Python exception.
///
/// # Safety
/// The caller must have the GIL. The hold must be null or live, and the tensor have a shape and strides.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn vramp_py_capsule(
    hold: &mut *mut Hold,
    tensor: &Tensor,
    is_versioned: c_int,
    is_copied: c_int,
    python: &Python,
) -> Object {
    let (python, ndim) = (PYTHON.get_or_init(|| *python), tensor.ndim as usize);
    let hold = std::mem::replace(hold, null_mut());
    // SAFETY: as the caller promises. The record's pointers lead into its context.
    unsafe {
        let numbers =
            [tensor.shape, tensor.strides].into_iter().flat_map(|at| (0..ndim).map(move |n| *at.add(n)));
        let context =
            Context { hold: (!hold.is_null()).then(|| Box::from_raw(hold)), numbers: numbers.collect() };
        let context = Box::into_raw(Box::new(context));
        let shape = (*context).numbers.as_ptr();
        let tensor = Tensor { shape, strides: shape.add(ndim), ..*tensor };
        let (record, name): (*mut c_void, _) = if is_versioned != 0 {
            let flags = if is_copied != 0 { IS_COPIED } else { 0 };
            let record = Versioned { version: VERSION, context, deleter: delete_versioned, flags, tensor };
            (Box::into_raw(Box::new(record)).cast(), VERSIONED_NAME)
        } else {
            (Box::into_raw(Box::new(Legacy { tensor, context, deleter: delete_legacy })).cast(), LEGACY_NAME)
        };
        let capsule = (python.new)(record, name.as_ptr(), destroy);
        match (capsule.is_null(), is_versioned) {
            (false, _) => {}
            (true, 0) => delete_legacy(record.cast()),
            (true, _) => delete_versioned(record.cast()),
        }
        capsule
    }
}
