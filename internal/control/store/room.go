package store

import (
	"fmt"
	"os"

	"go.etcd.io/etcd/server/v3/storage/datadir"
	"golang.org/x/sys/unix"
)

const (
	// minFree is the room that the disk must have for the store to be written. etcd stops at once
	// when a write fails, so ebb stops writing first.
	minFree = 3 * walSegment
	// headroom is kept allocated beyond the end of the database. etcd writes that up to 100 ms after
	// a commit, and the disk may fill meanwhile.
	headroom = 4 << 20
)

// Writable returns why the store must not be written now, or nil.
func (s *Store) Writable() error { return s.room(minFree) }

func (s *Store) room(needed uint64) error {
	if free, known := s.free(); known && free < needed {
		return fmt.Errorf("the disk that holds %s is full: it has %d MiB free, and ebb needs %d; nothing that was stored is lost, and work goes on once there is room",
			s.dir, free>>20, minFree>>20)
	}
	return nil
}

func (s *Store) free() (bytes uint64, known bool) {
	var stat unix.Statfs_t
	if s.dir == "" || unix.Statfs(s.dir, &stat) != nil {
		return 0, false
	}
	return stat.Bavail * uint64(stat.Bsize), true
}

// keepHeadroom is for use before a commit. Where it fails, a disk that fills in that moment ends the
// controller, and loses nothing.
func (s *Store) keepHeadroom() {
	if s.embedded == nil {
		return
	}
	size := s.embedded.Server.Backend().Size()
	if s.headroomAt.Swap(size) == size {
		return
	}
	if db, err := os.OpenFile(datadir.ToBackendFileName(s.dir), os.O_WRONLY, 0); err == nil {
		defer db.Close()
		allocate(db, size, headroom)
	}
}
