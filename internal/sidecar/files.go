package sidecar

import (
	"maps"
	"os"
	"time"
)

// pollInterval is how often the files are looked at. Looking by name, unlike a watch
// on an inode, sees through renames and swapped links, on any file system.
const pollInterval = 500 * time.Millisecond

// Files are those that a configuration was made from, as they were at the time. One
// that was missing is nil.
type Files map[string]os.FileInfo

// Watch is called before a file is read, so that no later change is missed.
func (f Files) Watch(path string) {
	if _, known := f[path]; !known && path != "" {
		f[path], _ = os.Stat(path)
	}
}

func (f Files) now() Files {
	current := Files{}
	for path := range f {
		current.Watch(path)
	}
	return current
}

func (f Files) equal(other Files) bool {
	return maps.EqualFunc(f, other, func(a, b os.FileInfo) bool {
		if a == nil || b == nil {
			return a == b
		}
		return os.SameFile(a, b) && a.Size() == b.Size() && a.Mode() == b.Mode() && a.ModTime().Equal(b.ModTime())
	})
}

// watcher tells when files have changed and then come to rest, so that one that is
// being written is not read.
type watcher struct{ read, seen Files }

func (w *watcher) changed() bool {
	previous := w.seen
	w.seen = w.read.now()
	return !w.seen.equal(w.read) && w.seen.equal(previous)
}
