package audit

import (
	"os"
	"sync"
)

// File appends to whichever file has a name, so that log rotation needs no signal.
type File struct {
	name   string
	failed func(error)

	mu     sync.Mutex
	file   *os.File
	opened os.FileInfo
}

// OpenFile creates the file if need be. failed hears of each line that is lost.
func OpenFile(name string, failed func(error)) (*File, error) {
	f := &File{name: name, failed: failed}
	return f, f.open()
}

func (f *File) open() error {
	file, err := os.OpenFile(f.name, os.O_WRONLY|os.O_APPEND|os.O_CREATE, 0o600)
	if err != nil {
		return err
	}
	_ = f.file.Close() // nil at first; nothing is buffered
	f.file = file
	f.opened, err = file.Stat()
	return err
}

func (f *File) Write(line []byte) (int, error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if named, err := os.Stat(f.name); err != nil || !os.SameFile(named, f.opened) {
		_ = f.open() // until that works, lines go to the rotated file
	}
	n, err := f.file.Write(line)
	if err != nil {
		f.failed(err)
	}
	return n, err
}

// Close closes the file.
func (f *File) Close() error {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.file.Close()
}
