//! Memory that holds finished code. It is written once, and then only run.

#[cfg(not(any(target_os = "macos", all(windows, target_arch = "aarch64"))))]
mod system {
    //! The pages are writable at first and executable afterwards, never both.

    use dynasmrt::cache_control::synchronize_icache;
    use dynasmrt::mmap::{ExecutableBuffer, MutableBuffer};

    pub type Executable = ExecutableBuffer;

    pub fn load(code: &[u8]) -> Option<Executable> {
        let mut buffer = MutableBuffer::new(code.len()).ok()?;
        buffer.set_len(code.len());
        buffer.copy_from_slice(code);
        synchronize_icache(&buffer);
        buffer.make_exec().ok()
    }
}

#[cfg(any(target_os = "macos", all(windows, target_arch = "aarch64")))]
mod system {
    //! dynasmrt's memory will not do here. It lacks `MAP_JIT`, without which Apple's Hardened
    //! Runtime grants the pages and then kills the process that runs them. And it cleans the caches
    //! by hand, where Windows on Arm asks for `FlushInstructionCache`.

    use jit_allocator2::virtual_memory::{self as memory, MemoryFlags, ProtectJitAccess};

    /// The address and length of a mapping of its own.
    pub struct Executable(usize, usize);

    pub fn load(code: &[u8]) -> Option<Executable> {
        let start = memory::alloc(code.len(), MemoryFlags(MemoryFlags::ACCESS_RWX)).ok()?;
        // On Apple silicon, each thread can either write such pages or run them.
        memory::protect_jit_memory(ProtectJitAccess::ReadWrite);
        // SAFETY: the mapping is new, has this length, and is writable for this thread.
        unsafe { start.copy_from_nonoverlapping(code.as_ptr(), code.len()) };
        memory::protect_jit_memory(ProtectJitAccess::ReadExecute);
        memory::flush_instruction_cache(start, code.len());
        Some(Executable(start.expose_provenance(), code.len()))
    }

    impl std::ops::Deref for Executable {
        type Target = [u8];

        fn deref(&self) -> &[u8] {
            // SAFETY: `load` filled the mapping, which nothing changes until it is dropped.
            unsafe { std::slice::from_raw_parts(std::ptr::with_exposed_provenance(self.0), self.1) }
        }
    }

    impl Drop for Executable {
        fn drop(&mut self) {
            _ = memory::release(std::ptr::with_exposed_provenance_mut(self.0), self.1);
        }
    }
}

/// `load` gives `None` if the system forbids executable memory.
pub use system::{Executable, load};
