//! The driver's error codes.

use std::ffi::CStr;

use crate::abi::Out;

pub type Result<T = ()> = std::result::Result<T, Status>;

macro_rules! statuses {
    ($($variant:ident = $code:literal, $name:literal, $text:literal;)*) => {
        /// A `CUresult` other than success.
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub enum Status {
            $($variant = $code,)*
        }

        fn describe(code: u32) -> Result<(&'static CStr, &'static CStr)> {
            match code {
                0 => Ok((c"CUDA_SUCCESS", c"no error")),
                $($code => Ok(($name, $text)),)*
                _ => Err(Status::InvalidValue),
            }
        }
    };
}

statuses! {
    InvalidValue = 1, c"CUDA_ERROR_INVALID_VALUE", c"a bad argument";
    OutOfMemory = 2, c"CUDA_ERROR_OUT_OF_MEMORY", c"out of memory";
    NotInitialized = 3, c"CUDA_ERROR_NOT_INITIALIZED", c"cuInit has not run";
    NoDevice = 100, c"CUDA_ERROR_NO_DEVICE", c"no device is visible";
    InvalidDevice = 101, c"CUDA_ERROR_INVALID_DEVICE", c"no such device";
    InvalidContext = 201, c"CUDA_ERROR_INVALID_CONTEXT", c"no usable context";
    PeerAccessUnsupported = 217, c"CUDA_ERROR_PEER_ACCESS_UNSUPPORTED", c"the devices are not peers";
    InvalidHandle = 400, c"CUDA_ERROR_INVALID_HANDLE", c"a bad handle";
    IllegalState = 401, c"CUDA_ERROR_ILLEGAL_STATE", c"the object is in the wrong state";
    NotFound = 500, c"CUDA_ERROR_NOT_FOUND", c"nothing has that name or address";
    NotReady = 600, c"CUDA_ERROR_NOT_READY", c"the work is still running";
    IllegalAddress = 700, c"CUDA_ERROR_ILLEGAL_ADDRESS", c"a kernel touched unmapped memory";
    LaunchTimeout = 702, c"CUDA_ERROR_LAUNCH_TIMEOUT", c"the work took too long";
    PeerAccessAlreadyEnabled = 704, c"CUDA_ERROR_PEER_ACCESS_ALREADY_ENABLED", c"it has access";
    ContextIsDestroyed = 709, c"CUDA_ERROR_CONTEXT_IS_DESTROYED", c"the context was reset";
    AlreadyRegistered = 712, c"CUDA_ERROR_HOST_MEMORY_ALREADY_REGISTERED", c"some of it is registered";
    NotRegistered = 713, c"CUDA_ERROR_HOST_MEMORY_NOT_REGISTERED", c"no registered range starts there";
    LaunchFailed = 719, c"CUDA_ERROR_LAUNCH_FAILED", c"earlier work failed";
    NotPermitted = 800, c"CUDA_ERROR_NOT_PERMITTED", c"a host function called the driver";
    NotSupported = 801, c"CUDA_ERROR_NOT_SUPPORTED", c"the stand-in does not do that";
    CaptureUnsupported = 900, c"CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED", c"a capture forbids this call";
    CaptureInvalidated = 901, c"CUDA_ERROR_STREAM_CAPTURE_INVALIDATED", c"the capture is broken";
    CaptureMerge = 902, c"CUDA_ERROR_STREAM_CAPTURE_MERGE", c"two captures would merge";
    CaptureUnmatched = 903, c"CUDA_ERROR_STREAM_CAPTURE_UNMATCHED", c"another stream began the capture";
    CaptureUnjoined = 904, c"CUDA_ERROR_STREAM_CAPTURE_UNJOINED", c"a stream has not joined the first";
    CaptureIsolation = 905, c"CUDA_ERROR_STREAM_CAPTURE_ISOLATION", c"a capture waits on outside work";
    CaptureImplicit = 906, c"CUDA_ERROR_STREAM_CAPTURE_IMPLICIT", c"the legacy stream would join a capture";
    CapturedEvent = 907, c"CUDA_ERROR_CAPTURED_EVENT", c"the event was recorded in a capture";
    CaptureWrongThread = 908, c"CUDA_ERROR_STREAM_CAPTURE_WRONG_THREAD", c"another thread began the capture";
    GraphUpdateFailure = 910, c"CUDA_ERROR_GRAPH_EXEC_UPDATE_FAILURE", c"the graphs differ too much";
    Unknown = 999, c"CUDA_ERROR_UNKNOWN", c"a failure that a test asked for";
}

impl From<vramp_device::Error> for Status {
    fn from(error: vramp_device::Error) -> Status {
        match error {
            vramp_device::Error::OutOfMemory { .. } => Status::OutOfMemory,
            vramp_device::Error::Driver { call: "a kernel", .. } => Status::LaunchFailed,
            _ => Status::InvalidValue,
        }
    }
}

/// Fails with `InvalidValue` unless `condition` holds.
pub fn require(condition: bool) -> Result {
    if condition { Ok(()) } else { Err(Status::InvalidValue) }
}

/// Reports misuse where a test sees it even if the caller drops the code.
pub fn complain(status: Status, what: std::fmt::Arguments) -> Status {
    eprintln!("stand-in: {what}");
    status
}

entry_points! {
    #[since(6000)]
    fn cuGetErrorName(code: u32, name: Out<*const std::ffi::c_char>) {
        name.set(std::ptr::null())?;
        name.set(describe(code)?.0.as_ptr())
    }

    #[since(6000)]
    fn cuGetErrorString(code: u32, text: Out<*const std::ffi::c_char>) {
        text.set(std::ptr::null())?;
        text.set(describe(code)?.1.as_ptr())
    }
}
