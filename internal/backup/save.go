package backup

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"

	"example.com/halfway/internal/fault"
)

// Save copies a backup to the file at path, for its owner alone. The file appears,
// or an earlier backup there is replaced, only once all of it is checked and synced.
// A pipe or device is written to as it is.
func Save(path string, r io.Reader) (Summary, error) {
	info, err := os.Stat(path)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return replace(path, r)
	case err != nil:
		return Summary{}, err
	case info.IsDir():
		return Summary{}, fault.New(fault.Invalid, "%s is a folder; name a file in it", path)
	case !info.Mode().IsRegular():
		stream, err := os.OpenFile(path, os.O_WRONLY, 0)
		if err != nil {
			return Summary{}, err
		}
		summary, err := Check(io.TeeReader(r, stream))
		return summary, errors.Join(err, stream.Close())
	}
	if path, err = filepath.EvalSymlinks(path); err != nil {
		return Summary{}, err
	}
	if err := requireBackup(path); err != nil {
		return Summary{}, err
	}
	return replace(path, r)
}

// requireBackup keeps a slip of the hand from replacing some other file.
func requireBackup(path string) error {
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	defer file.Close()
	start, err := io.ReadAll(io.LimitReader(file, int64(len(Magic))))
	if string(start) != Magic[:len(start)] {
		return fault.New(fault.Conflict, "%s exists and is not a backup; choose another name, or remove it", path)
	}
	return err
}

func replace(path string, r io.Reader) (Summary, error) {
	file, err := os.CreateTemp(filepath.Dir(path), "."+filepath.Base(path)+".partial-*")
	if failure, ok := errors.AsType[*fs.PathError](err); ok {
		return Summary{}, fault.New(fault.Invalid, "cannot write in %s: %w; choose another folder", filepath.Dir(path), failure.Err)
	} else if err != nil {
		return Summary{}, err
	}
	defer os.Remove(file.Name())
	summary, err := Check(io.TeeReader(r, file))
	if err == nil {
		err = file.Sync()
	}
	if err = errors.Join(err, file.Close()); err != nil {
		return summary, err
	}
	if err := os.Rename(file.Name(), path); err != nil {
		return summary, err
	}
	if err := syncFolder(filepath.Dir(path)); err != nil {
		return summary, fmt.Errorf("the backup is written, but its folder could not be synced: %w", err)
	}
	return summary, nil
}

func syncFolder(path string) error {
	if runtime.GOOS == "windows" { // which has no such call
		return nil
	}
	folder, err := os.Open(path)
	if err != nil {
		return err
	}
	defer folder.Close()
	return folder.Sync()
}
