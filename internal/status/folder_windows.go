package status

import (
	"errors"
	"os"
	"path/filepath"

	"golang.org/x/sys/windows"
)

func userFolder() string { return filepath.Join(os.Getenv("LocalAppData"), "halfway", "run") }

// allFolders is the folder of LocalSystem, as which services run.
func allFolders() []string {
	return []string{filepath.Join(os.Getenv("SystemRoot"), `System32\config\systemprofile\AppData\Local\halfway\run`)}
}

func seesAll() bool { return windows.GetCurrentProcessToken().IsElevated() }

// checkOwn has nothing to check, since a folder inherits the access list of the profile.
func checkOwn(string) error { return nil }

func owner(string) string { return "" }

func alive(pid int) bool {
	process, err := os.FindProcess(pid)
	if err != nil {
		return errors.Is(err, os.ErrPermission)
	}
	_ = process.Release()
	return true
}

func abandoned(dialErr error) bool { return errors.Is(dialErr, windows.WSAECONNREFUSED) }
