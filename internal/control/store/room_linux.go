package store

import (
	"os"

	"golang.org/x/sys/unix"
)

func allocate(file *os.File, offset, length int64) {
	_ = unix.Fallocate(int(file.Fd()), unix.FALLOC_FL_KEEP_SIZE, offset, length) // not every file system can
}
