// Package textfile reads and writes the small text files that people handle.
package textfile

import (
	"io"
	"os"
	"path/filepath"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"example.com/halfway/internal/fault"
)

// MaxSize bounds a file that is read whole.
const MaxSize = 16 << 20

// Read returns a file as UTF-8, following and dropping any byte-order mark.
func Read(path string) (string, error) {
	file, err := os.Open(path)
	if err != nil {
		return "", err
	}
	defer func() { _ = file.Close() }()
	return ReadAll(file)
}

// ReadAll is Read for a stream.
func ReadAll(r io.Reader) (string, error) {
	text, err := io.ReadAll(io.LimitReader(transform.NewReader(r, unicode.BOMOverride(transform.Nop)), MaxSize+1))
	if len(text) > MaxSize {
		return "", fault.New(fault.TooLarge, "the file is larger than %d MiB; check that it is the right one", MaxSize>>20)
	}
	return string(text), err
}

// Write replaces a file in one step, making its folder private if that is new.
func Write(path, text string, mode os.FileMode) error { return write(path, text, mode, os.Rename) }

// Create is Write, failing with fs.ErrExist if the file is there.
func Create(path, text string, mode os.FileMode) error { return write(path, text, mode, os.Link) }

func write(path, text string, mode os.FileMode, publish func(from, to string) error) error {
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return err
	}
	file, err := os.CreateTemp(filepath.Dir(path), ".new-*")
	if err != nil {
		return err
	}
	defer func() { _ = os.Remove(file.Name()) }()
	if _, err = file.WriteString(text); err == nil {
		err = file.Sync()
	}
	if closeErr := file.Close(); err == nil {
		err = closeErr
	}
	if err == nil {
		err = os.Chmod(file.Name(), mode)
	}
	if err != nil {
		return err
	}
	return publish(file.Name(), path)
}
