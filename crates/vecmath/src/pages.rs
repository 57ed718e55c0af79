//! Large outputs, whose page faults would otherwise cost more than the arithmetic that fills them.

use std::mem::MaybeUninit;
use std::sync::atomic::{AtomicUsize, Ordering};

use faer::Mat;

/// Smaller buffers are mostly reused by the allocator, and hold few huge pages anyway.
const LEAST_BYTES: usize = 4 << 20;

/// `len` zeros, or `None` if that much memory cannot be had.
pub fn try_zero_vec(len: usize) -> Option<Vec<f64>> {
    let zeros: Vec<f64> = bytemuck::allocation::try_zeroed_vec(len).ok()?;
    advise_huge_pages(zeros.as_ptr(), zeros.len());
    Some(zeros)
}

/// A matrix of zeros, or `None` if that much memory cannot be had.
pub fn try_zero_matrix(rows: usize, columns: usize) -> Option<Mat<f64>> {
    let mut matrix = Mat::new();
    matrix.try_reserve(rows, columns).ok()?;
    advise_huge_pages(matrix.as_ptr(), rows * columns);
    matrix.resize_with(rows, columns, |_, _| 0.0);
    Some(matrix)
}

/// Room for values that are written piece by piece, on any thread.
///
/// A piece is first touched just before it is filled, which saves a pass through memory.
#[derive(Debug)]
pub struct Unwritten {
    room: Vec<f64>,
    len: usize,
    written: AtomicUsize,
}

/// A part of an [`Unwritten`]. It is written once, and is empty after that.
#[derive(Debug)]
pub struct Piece<'a> {
    room: &'a mut [MaybeUninit<f64>],
    written: &'a AtomicUsize,
}

impl Unwritten {
    /// Room for `len` values, or `None` if that much memory cannot be had.
    pub fn try_new(len: usize) -> Option<Self> {
        let mut room = Vec::new();
        room.try_reserve_exact(len).ok()?;
        advise_huge_pages(room.as_ptr(), len);
        let written = AtomicUsize::new(0);
        Some(Self { room, len, written })
    }

    /// The whole room, in pieces of `len` values and a shorter last one.
    pub fn pieces(&mut self, len: usize) -> impl Iterator<Item = Piece<'_>> {
        *self.written.get_mut() = 0;
        let written = &self.written;
        self.room.spare_capacity_mut()[..self.len]
            .chunks_mut(len.max(1))
            .map(move |room| Piece { room, written })
    }

    /// The values. Panics unless every piece was written.
    pub fn into_vec(mut self) -> Vec<f64> {
        assert_eq!(*self.written.get_mut(), self.len, "a piece is unwritten");
        // SAFETY: the pieces are disjoint and each is counted once, so all of them are initialised.
        #[allow(unsafe_code)]
        unsafe {
            self.room.set_len(self.len);
        }
        self.room
    }
}

impl<'a> Piece<'a> {
    /// Fills the piece with zeros, and returns it.
    pub fn write_zeros(&mut self) -> &'a mut [f64] {
        let room = std::mem::take(&mut self.room);
        room.fill(MaybeUninit::new(0.0));
        self.written.fetch_add(room.len(), Ordering::Relaxed);
        // SAFETY: every value has just been written.
        #[allow(unsafe_code)]
        unsafe {
            room.assume_init_mut()
        }
    }

    /// Fills the piece with `values`, and returns it. Panics if the lengths differ.
    pub fn write_copy(&mut self, values: &[f64]) -> &'a mut [f64] {
        let copy = std::mem::take(&mut self.room).write_copy_of_slice(values);
        self.written.fetch_add(copy.len(), Ordering::Relaxed);
        copy
    }
}

fn advise_huge_pages(start: *const f64, len: usize) {
    let bytes = len * size_of::<f64>();
    if bytes < LEAST_BYTES {
        return;
    }
    #[cfg(target_os = "linux")]
    {
        // A multiple of every page size in use.
        const ALIGNMENT: usize = 1 << 16;
        let first = start.map_addr(|address| address.next_multiple_of(ALIGNMENT));
        let inside = (bytes - (first.addr() - start.addr())) / ALIGNMENT * ALIGNMENT;
        // SAFETY: the range lies inside the caller's allocation, and this advice changes no contents.
        #[allow(unsafe_code)]
        unsafe {
            libc::madvise(first.cast_mut().cast(), inside, libc::MADV_HUGEPAGE);
        }
    }
    #[cfg(not(target_os = "linux"))]
    let _ = start;
}
