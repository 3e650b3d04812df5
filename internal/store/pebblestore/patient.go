package pebblestore

import (
	"errors"
	"log/slog"
	"strings"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"
)

const (
	spaceRetry = 100 * time.Millisecond
	// tableRetry paces failed flushes and compactions, which Pebble repeats at once.
	tableRetry = 250 * time.Millisecond
	// starvedFor is how long the disk counts as full after it has refused a write.
	starvedFor = 2 * time.Second
)

// patientFiles is a file system that hides a full disk wherever Pebble would end
// the process on it: writes to its log, manifest and markers wait for space.
// Those to tables fail, since Pebble then deletes the table and so frees space.
//
// A sync is never repeated. The kernel may have dropped the pages that it could
// not write, and would then report a second sync as a success.
type patientFiles struct {
	vfs.FS
	disk *diskWatch
	log  *slog.Logger

	refusedAt atomic.Pointer[time.Time]
}

func noSpace(err error) bool { return vfs.IsNoSpaceError(err) || errors.Is(err, syscall.EDQUOT) }

// refusedWithin reports whether a write has found no space so recently.
func (p *patientFiles) refusedWithin(span time.Duration) bool {
	at := p.refusedAt.Load()
	return at != nil && time.Since(*at) < span
}

// refused reports whether err is for lack of space, and takes note of that.
func (p *patientFiles) refused(err error) bool {
	if err == nil || !noSpace(err) {
		return false
	}
	if !p.refusedWithin(starvedFor) {
		p.log.Error("the disk is full; the store waits for space, and the relay goes on", "error", err)
	}
	p.refusedAt.Store(new(time.Now()))
	p.disk.check() // which gives up the ballast
	return true
}

func (p *patientFiles) persist(attempt func() error) error {
	for {
		if err := attempt(); !p.refused(err) {
			return err
		}
		time.Sleep(spaceRetry)
	}
}

func (p *patientFiles) persistToOpen(open func() (vfs.File, error)) (file vfs.File, err error) {
	err = p.persist(func() error {
		file, err = awaitDescriptor(open)
		return err
	})
	if err != nil {
		return nil, err
	}
	return patientFile{file, p}, nil
}

// awaitDescriptor waits while connections have taken every descriptor.
func awaitDescriptor(open func() (vfs.File, error)) (vfs.File, error) {
	for {
		if file, err := open(); !errors.Is(err, syscall.EMFILE) && !errors.Is(err, syscall.ENFILE) {
			return file, err
		}
		time.Sleep(spaceRetry)
	}
}

func (p *patientFiles) Unwrap() vfs.FS { return p.FS }

func (p *patientFiles) Create(name string, category vfs.DiskWriteCategory) (vfs.File, error) {
	create := func() (vfs.File, error) { return p.FS.Create(name, category) }
	if !strings.HasSuffix(name, ".sst") && !strings.HasSuffix(name, ".blob") {
		return p.persistToOpen(create)
	}
	if p.refusedWithin(tableRetry) {
		time.Sleep(tableRetry)
	}
	file, err := awaitDescriptor(create)
	if p.refused(err); err != nil {
		return nil, err
	}
	return tableFile{file, p}, nil
}

func (p *patientFiles) ReuseForWrite(old, name string, category vfs.DiskWriteCategory) (vfs.File, error) {
	// In two steps, since the first cannot be repeated.
	if err := p.Rename(old, name); err != nil {
		return nil, err
	}
	return p.persistToOpen(func() (vfs.File, error) { return p.OpenReadWrite(name, category) })
}

func (p *patientFiles) Rename(old, name string) error {
	return p.persist(func() error { return p.FS.Rename(old, name) })
}

type patientFile struct {
	vfs.File
	files *patientFiles
}

func (f patientFile) Write(data []byte) (written int, err error) {
	err = f.files.persist(func() error {
		n, err := f.File.Write(data[written:])
		written += n
		return err
	})
	return written, err
}

type tableFile struct {
	vfs.File
	files *patientFiles
}

func (f tableFile) Write(data []byte) (int, error) {
	written, err := f.File.Write(data)
	f.files.refused(err)
	return written, err
}

func (f tableFile) SyncData() error {
	err := f.File.SyncData()
	f.files.refused(err)
	return err
}
