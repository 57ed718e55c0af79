//! Large outputs, whose page faults would otherwise cost more than the arithmetic that fills them.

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

/// Makes the allocator keep freed buffers, so that work in many steps does not fault their pages in
/// again. glibc keeps up to twice the largest block that it has had back, of those under 32 MiB.
/// This one is never touched, so it costs nothing.
pub fn keep_freed_memory() {
    drop(std::hint::black_box(Vec::<u8>::with_capacity(31 << 20)));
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
