//! Redirects the calls that one loaded library makes to others. The rest of the process is left alone.

use std::ffi::{CStr, CString, c_char, c_int, c_void};
use std::ops::Range;
use std::sync::atomic::{AtomicPtr, AtomicU64, Ordering};

use crate::abi::items;
use crate::lookup::real_dlsym;

const DT_NULL: u64 = 0;
const DT_STRTAB: u64 = 5;
const DT_SYMTAB: u64 = 6;
const DT_RELA: u64 = 7;
const DT_RELACOUNT: u64 = 0x6fff_fff9;
const STB_WEAK: u8 = 2;
/// The tags of the address and the size of each table of relocations.
const RELOCATION_TABLES: [(u64, u64); 2] = [(23, 2), (DT_RELA, 8)];
/// The kinds of relocation that fill a slot with a function's address: for code to read, and to call.
const FUNCTION_SLOTS: [u32; 2] = if cfg!(target_arch = "aarch64") { [1025, 1026] } else { [6, 7] };

/// `Elf64_Rela`.
#[repr(C)]
struct Relocation {
    offset: u64,
    kind: u32,
    symbol: u32,
    addend: i64,
}

struct Import {
    name: &'static CStr,
    slot: &'static AtomicPtr<c_void>,
}

/// A library that stays loaded.
pub struct Library {
    handle: *mut c_void,
    base: u64,
    headers: &'static [libc::Elf64_Phdr],
}

struct Search<'a> {
    name: &'a [u8],
    loads_seen: &'a AtomicU64,
    is_first: bool,
    found: Option<(CString, u64, &'static [libc::Elf64_Phdr])>,
}

unsafe extern "C" fn visit(info: *mut libc::dl_phdr_info, _: usize, search: *mut c_void) -> c_int {
    // SAFETY: the loader passes a library's description, and the search that `find` gave it.
    unsafe {
        let (info, search) = (&*info, &mut *search.cast::<Search>());
        if std::mem::take(&mut search.is_first)
            && search.loads_seen.swap(info.dlpi_adds, Ordering::Relaxed) == info.dlpi_adds
        {
            return 1;
        }
        let path = if info.dlpi_name.is_null() { c"" } else { CStr::from_ptr(info.dlpi_name) };
        let file = path.to_bytes().rsplit(|&byte| byte == b'/').next();
        if path.to_bytes() == search.name || file == Some(search.name) {
            search.found = Some((path.into(), info.dlpi_addr, items(info.dlpi_phdr, info.dlpi_phnum.into())));
        }
        search.found.is_some().into()
    }
}

impl Library {
    /// The loaded library with this path, or the first whose file has this name. It does not look again
    /// while `loads_seen` says that nothing has been loaded since.
    pub fn find(name: &CStr, loads_seen: &AtomicU64) -> Option<Library> {
        let mut search = Search { name: name.to_bytes(), loads_seen, is_first: true, found: None };
        // SAFETY: `visit` takes a `Search`. Opening the library keeps it and its headers loaded.
        unsafe {
            libc::dl_iterate_phdr(Some(visit), (&raw mut search).cast());
            let (path, base, headers) = search.found?;
            let handle = libc::dlopen(path.as_ptr(), libc::RTLD_LAZY | libc::RTLD_NOLOAD);
            (!handle.is_null()).then_some(Library { handle, base, headers })
        }
    }

    /// The program itself, which the loader lists first.
    pub fn program() -> Option<Library> {
        unsafe extern "C" fn first(info: *mut libc::dl_phdr_info, _: usize, found: *mut c_void) -> c_int {
            // SAFETY: the loader passes the program's description, and the option below.
            unsafe {
                let headers = items((*info).dlpi_phdr, (*info).dlpi_phnum.into());
                *found.cast() =
                    Some(Library { handle: libc::RTLD_DEFAULT, base: (*info).dlpi_addr, headers });
            }
            1
        }
        let mut found: Option<Library> = None;
        // SAFETY: `first` takes this option.
        unsafe { libc::dl_iterate_phdr(Some(first), (&raw mut found).cast()) };
        found
    }

    /// A function of the library's, or of one that it needs.
    pub fn function(&self, name: &CStr) -> Option<*mut c_void> {
        // SAFETY: the handle is open, and the name is a C string.
        Some(unsafe { real_dlsym()(self.handle, name.as_ptr()) }).filter(|found| !found.is_null())
    }

    fn segments(&self, kind: u32) -> impl Iterator<Item = Range<u64>> {
        let headers = self.headers.iter().filter(move |header| header.p_type == kind);
        headers.map(|header| self.base + header.p_vaddr..self.base + header.p_vaddr + header.p_memsz)
    }

    fn dynamic(&self, tag: u64) -> Option<u64> {
        let section = self.segments(libc::PT_DYNAMIC).next()?;
        // SAFETY: the section is loaded, and is an array of tags with their values.
        let entries =
            unsafe { items(section.start as *const [u64; 2], (section.end - section.start) as usize / 16) };
        entries
            .iter()
            .take_while(|entry| entry[0] != DT_NULL)
            .find(|entry| entry[0] == tag)
            .map(|entry| entry[1])
    }

    /// The loader has added the base already, unless the section is read-only.
    fn table(&self, tag: u64) -> Option<u64> {
        self.dynamic(tag).map(|address| if address < self.base { self.base + address } else { address })
    }

    /// The slots that the loader has filled with the addresses of functions. Code tests an optional one for null.
    fn imports(&self, only_optional: bool) -> impl Iterator<Item = Import> {
        let tables = self.table(DT_STRTAB).zip(self.table(DT_SYMTAB));
        let relocations = RELOCATION_TABLES.iter().filter_map(|&(start, size)| {
            let count = self.dynamic(size)? as usize / size_of::<Relocation>();
            // Most relocations name no symbol, and the linker puts those first.
            let nameless = self.dynamic(DT_RELACOUNT).filter(|_| start == DT_RELA).unwrap_or(0);
            // SAFETY: it is a table that the loader itself has used.
            unsafe { items(self.table(start)? as *const Relocation, count) }.get(nameless as usize..)
        });
        relocations.flatten().filter_map(move |relocation| {
            let (names, symbols) = tables.filter(|_| FUNCTION_SLOTS.contains(&relocation.kind))?;
            // SAFETY: so are these, and a slot is a word.
            unsafe {
                let symbol = &*(symbols as *const libc::Elf64_Sym).add(relocation.symbol as usize);
                let is_optional = symbol.st_info >> 4 == STB_WEAK && relocation.kind == FUNCTION_SLOTS[0];
                (is_optional || !only_optional).then(|| Import {
                    name: CStr::from_ptr((names as *const c_char).add(symbol.st_name as usize)),
                    slot: AtomicPtr::from_ptr((self.base + relocation.offset) as *mut _),
                })
            }
        })
    }

    /// Makes the library see that a function which it can do without is absent, wherever `is_absent`
    /// says so of the name and of the address that it was given.
    pub fn withdraw(&self, is_absent: impl Fn(&CStr, *mut c_void) -> bool) {
        for Import { name, slot } in self.imports(true) {
            if is_absent(name, slot.load(Ordering::Acquire)) {
                self.fill(slot, std::ptr::null_mut());
            }
        }
    }

    /// Sends the library's calls of `name` to `stand_in`, and leaves where they went in `real`.
    /// Returns whether it did.
    ///
    /// # Safety
    /// `stand_in` must have the signature of that function.
    pub unsafe fn redirect(&self, name: &CStr, stand_in: *mut c_void, real: &AtomicPtr<c_void>) -> bool {
        let Some(Import { slot, .. }) = self.imports(false).find(|import| import.name == name) else {
            return false;
        };
        let mut target = slot.load(Ordering::Acquire);
        // A slot that is bound lazily leads into the library itself until its first call.
        if self.segments(libc::PT_LOAD).any(|own| own.contains(&(target as u64))) {
            // SAFETY: the name is a C string.
            let global = unsafe { real_dlsym()(libc::RTLD_DEFAULT, name.as_ptr()) };
            target = if global.is_null() { self.function(name).unwrap_or(global) } else { global };
        }
        if target.is_null() {
            return false;
        }
        real.store(target, Ordering::Release);
        self.fill(slot, stand_in)
    }

    /// Sets one of the library's slots, and returns whether it could.
    fn fill(&self, slot: &AtomicPtr<c_void>, function: *mut c_void) -> bool {
        // SAFETY: the page is the library's data, and ends with the protection that it had.
        unsafe {
            let size = libc::sysconf(libc::_SC_PAGESIZE) as u64;
            let page = slot.as_ptr() as u64 / size * size;
            let is_sealed = self
                .segments(libc::PT_GNU_RELRO)
                .any(|sealed| (sealed.start / size..sealed.end / size).contains(&(page / size)));
            let protect =
                |rights| !is_sealed || libc::mprotect(page as *mut c_void, size as usize, rights) == 0;
            let is_writable = protect(libc::PROT_READ | libc::PROT_WRITE);
            if is_writable {
                slot.store(function, Ordering::Release);
                protect(libc::PROT_READ);
            }
            is_writable
        }
    }
}
