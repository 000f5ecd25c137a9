//! Device memory that a program attaches for buffered sends. Its contents are the library's own business,
//! so host memory takes its place until it is detached.

use parking_lot::Mutex;

use crate::export::Call;
use crate::memory::device_of;
use crate::{Error, Result, Word};

/// Each stand-in, with the program's address.
static STAND_INS: Mutex<Vec<(Vec<u8>, Word)>> = Mutex::new(Vec::new());

/// Makes the call with `owner`, which is a communicator, a session or nothing, and a stand-in.
unsafe fn attach(call: &Call, owner: &[Word], buffer: Word, size: Word) -> Result<()> {
    let (mut memory, bytes) = (Vec::<u8>::new(), call.count(size).max(1) as usize);
    memory.try_reserve_exact(bytes).map_err(|_| {
        Error::unsupported(format_args!("the host has no room for {bytes} bytes; attach a smaller buffer"))
    })?;
    // SAFETY: the stand-in is as large as the program's buffer, and is kept while it is attached.
    unsafe { call.forward(&[owner, &[memory.as_mut_ptr() as Word, size]].concat()) }?;
    STAND_INS.lock().push((memory, buffer));
    Ok(())
}

/// Makes the call, and gives the program its own address back.
unsafe fn detach(call: &Call, owner: &[Word], address: Word, size: Word) -> Result<()> {
    // SAFETY: these are the program's arguments, and `address` is where the library writes a pointer.
    let detached = unsafe {
        call.forward(&[owner, &[address, size]].concat())?;
        &mut *(address as *mut Word)
    };
    let mut all = STAND_INS.lock();
    if let Some(at) = all.iter().position(|(memory, _)| memory.as_ptr() as Word == *detached) {
        *detached = all.swap_remove(at).1;
    }
    Ok(())
}

macro_rules! attachments {
    ($(($($owner:ident)?) $attach:ident $large_attach:ident $detach:ident $large_detach:ident;)*) => {
        wrappers! { |mpi, call| $(
            fn $attach | $large_attach ($($owner,)? buffer, size: Count) if (device_of(buffer).is_some()) {
                attach(call, &[$($owner)?], buffer, size)
            }
            fn $detach ($($owner,)? address, size) if (!STAND_INS.lock().is_empty()) {
                detach(call, &[$($owner)?], address, size)
            }
            fn $large_detach ($($owner,)? address, size) if (!STAND_INS.lock().is_empty()) {
                detach(call, &[$($owner)?], address, size)
            }
        )* }
    };
}

attachments! {
    () MPI_Buffer_attach MPI_Buffer_attach_c MPI_Buffer_detach MPI_Buffer_detach_c;
    (comm) MPI_Comm_attach_buffer MPI_Comm_attach_buffer_c MPI_Comm_detach_buffer MPI_Comm_detach_buffer_c;
    (session) MPI_Session_attach_buffer MPI_Session_attach_buffer_c
        MPI_Session_detach_buffer MPI_Session_detach_buffer_c;
}
