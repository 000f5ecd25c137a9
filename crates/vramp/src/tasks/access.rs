//! The data that a task names, and what its body gets for each.

use std::ffi::{c_int, c_void};
use std::marker::PhantomData;
use std::ptr::NonNull;
use std::sync::Arc;

use smallvec::SmallVec;

use super::data::Handle;
use super::{Data, DeviceSlice, DeviceSliceMut, Pod};

/// Data that a task reads. Its body gets a [`DeviceSlice`], or on the host a `&[T]`.
#[derive(Clone, Copy, Debug)]
pub struct Read<'a, T: Pod>(pub(super) &'a Data<T>);

/// Data that a task writes or changes. Its body gets a [`DeviceSliceMut`], or on the host a `&mut [T]`.
#[derive(Clone, Copy, Debug)]
pub struct Write<'a, T: Pod>(pub(super) &'a Data<T>, pub(super) c_int);

/// What a task names: a [`Read`] or a [`Write`], a tuple of up to 12 of these, or a slice or `Vec` of
/// them, nested at will. The body gets the same shape, with a `Vec` for a slice. Data that a task
/// writes may be named only once.
pub trait Accesses: Sealed {
    /// What the body of a device task gets.
    type OnDevice<'a>;
    /// What the body of a host task gets.
    type OnHost<'a>;
    /// The lengths of the data and the lists.
    #[doc(hidden)]
    type Shape: Send + 'static;

    #[doc(hidden)]
    fn list<'a>(&'a self, list: &mut List<'a>) -> Self::Shape;
    #[doc(hidden)]
    fn on_device<'a>(shape: &Self::Shape, addresses: &mut Addresses<'a>) -> Self::OnDevice<'a>;
    #[doc(hidden)]
    fn on_host<'a>(shape: &Self::Shape, addresses: &mut Addresses<'a>) -> Self::OnHost<'a>;
}

pub trait Sealed {}

pub struct List<'a>(pub(super) SmallVec<[(&'a Arc<Handle>, c_int); 8]>);

/// The addresses of a running task, in the order of its list. Only a body's wrapper has one.
pub struct Addresses<'a> {
    pub(super) rest: std::slice::Iter<'a, *mut c_void>,
    pub(super) is_plain: bool,
}

impl<'a> Addresses<'a> {
    fn next<T>(&mut self, len: usize) -> DeviceSlice<'a, T> {
        let address = self.rest.next().expect("each access has an address").cast::<T>();
        let address = if len * size_of::<T>() == 0 { NonNull::dangling().as_ptr() } else { address };
        assert!(address.is_aligned() && !address.is_null(), "vramp misplaced data at {address:?}");
        let items = std::ptr::slice_from_raw_parts_mut(address, len);
        DeviceSlice { items, is_cpu: self.is_plain, body: PhantomData }
    }
}

impl<T: Pod> Sealed for Read<'_, T> {}
impl<T: Pod + Sync> Accesses for Read<'_, T> {
    type OnDevice<'a> = DeviceSlice<'a, T>;
    type OnHost<'a> = &'a [T];
    type Shape = usize;

    fn list<'a>(&'a self, list: &mut List<'a>) -> usize {
        list.0.push((&self.0.handle, crate::c::VRAMP_READ));
        self.0.len()
    }

    fn on_device<'a>(&len: &usize, addresses: &mut Addresses<'a>) -> DeviceSlice<'a, T> {
        addresses.next(len)
    }

    fn on_host<'a>(&len: &usize, addresses: &mut Addresses<'a>) -> &'a [T] {
        // SAFETY: it is host memory, which no other task or access writes while the body runs.
        unsafe { &*addresses.next(len).items }
    }
}

impl<T: Pod> Sealed for Write<'_, T> {}
impl<T: Pod + Send> Accesses for Write<'_, T> {
    type OnDevice<'a> = DeviceSliceMut<'a, T>;
    type OnHost<'a> = &'a mut [T];
    type Shape = usize;

    fn list<'a>(&'a self, list: &mut List<'a>) -> usize {
        list.0.push((&self.0.handle, self.1));
        self.0.len()
    }

    fn on_device<'a>(&len: &usize, addresses: &mut Addresses<'a>) -> DeviceSliceMut<'a, T> {
        DeviceSliceMut(addresses.next(len), PhantomData)
    }

    fn on_host<'a>(&len: &usize, addresses: &mut Addresses<'a>) -> &'a mut [T] {
        // SAFETY: it is host memory, which no other task or access names while the body runs. It is
        // zeroed by vramp, or was a slice already.
        unsafe { &mut *addresses.next(len).items }
    }
}

macro_rules! lists {
    ($($list:ty),*) => {$(
        impl<A: Accesses> Sealed for $list {}
        impl<A: Accesses> Accesses for $list {
            type OnDevice<'a> = Vec<A::OnDevice<'a>>;
            type OnHost<'a> = Vec<A::OnHost<'a>>;
            type Shape = Vec<A::Shape>;

            fn list<'a>(&'a self, list: &mut List<'a>) -> Self::Shape {
                self.iter().map(|one| one.list(list)).collect()
            }

            fn on_device<'a>(shape: &Self::Shape, addresses: &mut Addresses<'a>) -> Self::OnDevice<'a> {
                shape.iter().map(|one| A::on_device(one, addresses)).collect()
            }

            fn on_host<'a>(shape: &Self::Shape, addresses: &mut Addresses<'a>) -> Self::OnHost<'a> {
                shape.iter().map(|one| A::on_host(one, addresses)).collect()
            }
        }
    )*};
}
lists!(&[A], Vec<A>);

macro_rules! tuples {
    ($($first:ident $($rest:ident)*)?) => {
        tuples!(@one $($first $($rest)*)?);
        $(tuples!($($rest)*);)?
    };
    (@one $($name:ident)*) => {
        impl<$($name: Accesses),*> Sealed for ($($name,)*) {}
        #[allow(non_snake_case, unused_variables, clippy::unused_unit)]
        impl<$($name: Accesses),*> Accesses for ($($name,)*) {
            type OnDevice<'a> = ($($name::OnDevice<'a>,)*);
            type OnHost<'a> = ($($name::OnHost<'a>,)*);
            type Shape = ($($name::Shape,)*);

            fn list<'a>(&'a self, list: &mut List<'a>) -> Self::Shape {
                let ($($name,)*) = self;
                ($($name.list(list),)*)
            }

            fn on_device<'a>(($($name,)*): &Self::Shape, addresses: &mut Addresses<'a>) -> Self::OnDevice<'a> {
                ($($name::on_device($name, addresses),)*)
            }

            fn on_host<'a>(($($name,)*): &Self::Shape, addresses: &mut Addresses<'a>) -> Self::OnHost<'a> {
                ($($name::on_host($name, addresses),)*)
            }
        }
    };
}
tuples!(A B C D E F G H I J K L);
