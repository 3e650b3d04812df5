package pebblestore

import (
	"strings"
	"sync/atomic"

	"github.com/cockroachdb/pebble/v2/vfs"
)

// keptLogs is how many old write-ahead logs Pebble keeps, to write over.
const keptLogs = memTables + 1

// logFiles is a file system on which those logs can be made to give their space
// back. Each is as large as a memtable, or as the largest batch it ever held.
type logFiles struct {
	vfs.FS
	disk       *diskWatch
	usualBytes int64
	// While shedding is set, new logs start empty and reserve no space.
	shedding atomic.Bool
}

func (l *logFiles) Unwrap() vfs.FS { return l.FS }

func (l *logFiles) Create(name string, category vfs.DiskWriteCategory) (vfs.File, error) {
	file, err := l.FS.Create(name, category)
	if err != nil || !strings.HasSuffix(name, ".log") {
		return file, err
	}
	return logFile{file, l}, nil
}

func (l *logFiles) ReuseForWrite(old, name string, category vfs.DiskWriteCategory) (vfs.File, error) {
	if info, err := l.Stat(old); err == nil && (l.shedding.Load() || info.Size() > 2*l.usualBytes) {
		if err := l.Remove(old); err != nil {
			return nil, err
		}
		return l.Create(name, category)
	}
	return l.FS.ReuseForWrite(old, name, category)
}

type logFile struct {
	vfs.File
	files *logFiles
}

func (f logFile) Preallocate(offset, length int64) error {
	if f.files.shedding.Load() || !f.files.disk.roomy.Load() {
		return nil
	}
	return f.File.Preallocate(offset, length)
}
