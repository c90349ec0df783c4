//! The kernel's requests, as changes to the tree.

use std::ffi::OsStr;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use fuser::{
    BsdFileFlags, Errno, FileAttr, FileHandle, FileType, Filesystem, FopenFlags, Generation,
    INodeNo, LockOwner, OpenFlags, Owner, RenameFlags, ReplyAttr, ReplyCreate, ReplyData,
    ReplyDirectory, ReplyEmpty, ReplyEntry, ReplyOpen, ReplyStatfs, ReplyWrite, Request, TimeOrNow,
    WriteFlags,
};
use parking_lot::Mutex;
use rustix::process::{getgid, getuid};

use super::state::{Change, Effect, Ignored, Stage, State};
use super::tree::{Inode, Tree};

/// Names and sizes change only through the kernel, or while the disk is unmounted.
const CACHE_FOR: Duration = Duration::from_secs(3600);
/// No page cache, so that a flipped bit is read at once.
const UNCACHED: FopenFlags = FopenFlags::FOPEN_DIRECT_IO;
const BLOCK_BYTES: u32 = 4096;
const BLOCKS: u64 = 1 << 18;

pub(super) struct Fuse(pub(super) Arc<Mutex<State>>);

impl Fuse {
    fn change<T>(
        &self,
        request: &Request,
        change: Change,
        make: impl FnOnce(&mut Tree) -> Result<T, Errno>,
    ) -> Result<T, Errno> {
        let mut state = self.0.lock();
        state.admit(request.pid(), change)?;
        make(&mut state.tree)
    }

    fn add(
        &self,
        request: &Request,
        parent: INodeNo,
        name: &OsStr,
        is_folder: bool,
    ) -> Result<FileAttr, Errno> {
        self.change(request, Change::Grow, |tree| {
            let inode = tree.create(index(parent), name, is_folder);
            Ok(attributes(tree, inode))
        })
    }

    fn remove(&self, request: &Request, parent: INodeNo, name: &OsStr) -> Result<(), Errno> {
        self.change(request, Change::Other, |tree| {
            if !tree.nodes[find(tree, parent, name)?].entries.is_empty() {
                return Err(Errno::ENOTEMPTY);
            }
            tree.nodes[index(parent)].change(&[(name, None)]);
            Ok(())
        })
    }

    fn sync(&self, request: &Request, inode: INodeNo) -> Result<(), Errno> {
        let state = &mut *self.0.lock();
        let admitted = state.admit(request.pid(), Change::Sync);
        let node = &mut state.tree.nodes[index(inode)];
        let is_ignored = state.ignored.is_some_and(|ignored| match ignored {
            Ignored::Folders => node.is_folder,
            Ignored::Appends => !node.is_folder && Stage::of_thread(request.pid()) == Stage::Write,
        });
        match admitted {
            Ok(()) if !is_ignored => node.sync(),
            Err(_) if state.fired == Some(Effect::FailSync) => node.fail_sync(),
            _ => {}
        }
        admitted
    }
}

impl Filesystem for Fuse {
    fn lookup(&self, _: &Request, parent: INodeNo, name: &OsStr, reply: ReplyEntry) {
        let tree = &self.0.lock().tree;
        reply_entry(reply, find(tree, parent, name).map(|inode| attributes(tree, inode)));
    }

    fn getattr(&self, _: &Request, inode: INodeNo, _: Option<FileHandle>, reply: ReplyAttr) {
        reply.attr(&CACHE_FOR, &attributes(&self.0.lock().tree, index(inode)));
    }

    fn setattr(
        &self,
        request: &Request,
        inode: INodeNo,
        _mode: Option<u32>,
        _uid: Option<u32>,
        _gid: Option<u32>,
        size: Option<u64>,
        _: Option<TimeOrNow>,
        _: Option<TimeOrNow>,
        _: Option<SystemTime>,
        _: Option<FileHandle>,
        _: Option<SystemTime>,
        _: Option<SystemTime>,
        _: Option<SystemTime>,
        _: Option<BsdFileFlags>,
        _: bool,
        reply: ReplyAttr,
    ) {
        let changed = self.change(request, Change::Other, |tree| {
            size.into_iter()
                .for_each(|size| tree.nodes[index(inode)].bytes.resize(size as usize, 0));
            Ok(attributes(tree, index(inode)))
        });
        match changed {
            Ok(attributes) => reply.attr(&CACHE_FOR, &attributes),
            Err(error) => reply.error(error),
        }
    }

    fn mkdir(
        &self,
        request: &Request,
        parent: INodeNo,
        name: &OsStr,
        _mode: u32,
        _umask: u32,
        _: Owner,
        reply: ReplyEntry,
    ) {
        reply_entry(reply, self.add(request, parent, name, true));
    }

    fn create(
        &self,
        request: &Request,
        parent: INodeNo,
        name: &OsStr,
        _mode: u32,
        _umask: u32,
        _flags: i32,
        _: bool,
        _: Owner,
        reply: ReplyCreate,
    ) {
        match self.add(request, parent, name, false) {
            Ok(file) => reply.created(&CACHE_FOR, &file, Generation(0), FileHandle(0), UNCACHED),
            Err(error) => reply.error(error),
        }
    }

    fn unlink(&self, request: &Request, parent: INodeNo, name: &OsStr, reply: ReplyEmpty) {
        reply_empty(reply, self.remove(request, parent, name));
    }

    fn rmdir(&self, request: &Request, parent: INodeNo, name: &OsStr, reply: ReplyEmpty) {
        reply_empty(reply, self.remove(request, parent, name));
    }

    fn rename(
        &self,
        request: &Request,
        parent: INodeNo,
        name: &OsStr,
        new_parent: INodeNo,
        new_name: &OsStr,
        _: RenameFlags,
        _: Option<Owner>,
        reply: ReplyEmpty,
    ) {
        let renamed = self.change(request, Change::Other, |tree| {
            let (old, new) = ((name, None), (new_name, Some(find(tree, parent, name)?)));
            if parent == new_parent {
                tree.nodes[index(parent)].change(&[old, new]);
                return Ok(());
            }
            // A journal makes a move between folders atomic. Here it is so by lasting at once.
            for (folder, change) in [(parent, old), (new_parent, new)] {
                tree.nodes[index(folder)].change(&[change]);
                tree.nodes[index(folder)].sync();
            }
            Ok(())
        });
        reply_empty(reply, renamed);
    }

    fn link(
        &self,
        request: &Request,
        inode: INodeNo,
        parent: INodeNo,
        name: &OsStr,
        reply: ReplyEntry,
    ) {
        let linked = self.change(request, Change::Grow, |tree| {
            tree.nodes[index(parent)].change(&[(name, Some(index(inode)))]);
            Ok(FileAttr { nlink: 2, ..attributes(tree, index(inode)) })
        });
        reply_entry(reply, linked);
    }

    fn open(&self, _: &Request, _: INodeNo, _: OpenFlags, _: bool, reply: ReplyOpen) {
        reply.opened(FileHandle(0), UNCACHED);
    }

    fn read(
        &self,
        _: &Request,
        inode: INodeNo,
        _: FileHandle,
        offset: u64,
        size: u32,
        _: OpenFlags,
        _: Option<LockOwner>,
        reply: ReplyData,
    ) {
        let state = self.0.lock();
        let rest = state.tree.nodes[index(inode)].bytes.get(offset as usize..).unwrap_or_default();
        reply.data(&rest[..rest.len().min(size as usize)]);
    }

    fn write(
        &self,
        request: &Request,
        inode: INodeNo,
        _: FileHandle,
        offset: u64,
        bytes: &[u8],
        _: WriteFlags,
        _: OpenFlags,
        _: Option<LockOwner>,
        reply: ReplyWrite,
    ) {
        let state = &mut *self.0.lock();
        let admitted = state.admit(request.pid(), Change::Grow);
        let (file, offset) = (&mut state.tree.nodes[index(inode)], offset as usize);
        // A full disk still takes what fits the file's last block, and so cuts records short.
        let room = file.bytes.len().next_multiple_of(BLOCK_BYTES as usize).saturating_sub(offset);
        let count = match admitted {
            Ok(()) => bytes.len(),
            Err(_) if state.fired == Some(Effect::Fill) && room > 0 => bytes.len().min(room),
            Err(error) => return reply.error(error),
        };
        file.write(offset, &bytes[..count]);
        reply.written(count as u32);
    }

    fn fsync(&self, request: &Request, inode: INodeNo, _: FileHandle, _: bool, reply: ReplyEmpty) {
        reply_empty(reply, self.sync(request, inode));
    }

    fn fsyncdir(
        &self,
        request: &Request,
        inode: INodeNo,
        _: FileHandle,
        _: bool,
        reply: ReplyEmpty,
    ) {
        reply_empty(reply, self.sync(request, inode));
    }

    fn readdir(
        &self,
        _: &Request,
        folder: INodeNo,
        _: FileHandle,
        offset: u64,
        mut reply: ReplyDirectory,
    ) {
        let tree = &self.0.lock().tree;
        // Inode numbers serve as offsets, since they stay put while other entries come and go.
        let mut entries: Vec<_> = tree.nodes[index(folder)].entries.iter().collect();
        entries.sort_by_key(|&(_, inode)| inode);
        for (name, &inode) in entries.into_iter().filter(|&(_, &inode)| inode as u64 > offset) {
            let FileAttr { ino, kind, .. } = attributes(tree, inode);
            if reply.add(ino, ino.0, kind, name) {
                break;
            }
        }
        reply.ok();
    }

    fn statfs(&self, _: &Request, _: INodeNo, reply: ReplyStatfs) {
        let free = match self.0.lock().fired {
            Some(Effect::Fill) => 0,
            Some(Effect::NearlyFill) => BLOCKS / 100,
            _ => BLOCKS,
        };
        reply.statfs(BLOCKS, free, free, BLOCKS, free, BLOCK_BYTES, 255, BLOCK_BYTES);
    }
}

fn index(inode: INodeNo) -> Inode {
    inode.0 as Inode
}

fn find(tree: &Tree, parent: INodeNo, name: &OsStr) -> Result<Inode, Errno> {
    tree.nodes[index(parent)].entries.get(name).copied().ok_or(Errno::ENOENT)
}

fn attributes(tree: &Tree, inode: Inode) -> FileAttr {
    let (node, time) = (&tree.nodes[inode], SystemTime::UNIX_EPOCH);
    FileAttr {
        ino: INodeNo(inode as u64),
        size: node.bytes.len() as u64,
        blocks: node.bytes.len().div_ceil(512) as u64,
        atime: time,
        mtime: time,
        ctime: time,
        crtime: time,
        kind: if node.is_folder { FileType::Directory } else { FileType::RegularFile },
        perm: 0o700,
        nlink: 1,
        uid: getuid().as_raw(),
        gid: getgid().as_raw(),
        rdev: 0,
        blksize: BLOCK_BYTES,
        flags: 0,
    }
}

fn reply_entry(reply: ReplyEntry, outcome: Result<FileAttr, Errno>) {
    match outcome {
        Ok(attributes) => reply.entry(&CACHE_FOR, &attributes, Generation(0)),
        Err(error) => reply.error(error),
    }
}

fn reply_empty(reply: ReplyEmpty, outcome: Result<(), Errno>) {
    match outcome {
        Ok(()) => reply.ok(),
        Err(error) => reply.error(error),
    }
}
