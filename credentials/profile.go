package credentials

import (
	"cmp"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"example.com/halfway/internal/fault"
	"example.com/halfway/internal/names"
	"example.com/halfway/internal/textfile"
)

const (
	// DefaultProfile is the profile that is used when there are several.
	DefaultProfile = "default"
	// OperatorProfile is the key in the data folder of a node on this machine,
	// unless a login has been saved under that name.
	OperatorProfile = "operator"
)

// ConfigDir is where a user's profiles and listener identity are kept.
func ConfigDir() (string, error) {
	dir, err := os.UserConfigDir()
	if err != nil {
		return "", fault.New(fault.Invalid, "there is no folder for settings: %w; set HOME", err)
	}
	return filepath.Join(dir, "halfway"), nil
}

func profilePath(name string) (string, error) {
	label, err := names.ParseNamespace(name)
	if err != nil {
		return "", fault.New(fault.Invalid, "%.80q cannot name a profile; use letters, digits and inner hyphens", name)
	}
	dir, err := ConfigDir()
	return filepath.Join(dir, "profiles", label), err
}

// Profiles returns the names of the saved profiles.
func Profiles() (saved []string) {
	path, err := profilePath(DefaultProfile)
	if err != nil {
		return nil
	}
	files, _ := os.ReadDir(filepath.Dir(path)) // there is no folder before the first login
	for _, file := range files {
		if _, err := profilePath(file.Name()); err == nil {
			saved = append(saved, file.Name())
		}
	}
	return saved
}

// LoadProfile returns what `halfway login --profile name` saved, trusting
// HALFWAY_CA if that is set.
func LoadProfile(name string) (Credentials, error) {
	path, err := profilePath(name)
	if err != nil {
		return Credentials{}, err
	}
	if _, err := os.Stat(path); errors.Is(err, fs.ErrNotExist) {
		if name == OperatorProfile {
			return loadOperator()
		}
		return Credentials{}, errNoProfile(name)
	}
	c, err := LoadFile(path, os.Getenv("HALFWAY_CA"))
	c.Source = "profile " + name
	return c, err
}

// SaveProfile stores Secret where only this user can read it, and returns the file.
func (c Credentials) SaveProfile(name string) (path string, err error) {
	if path, err = profilePath(name); err != nil {
		return "", err
	}
	return path, textfile.Write(path, strings.TrimSpace(c.Secret)+"\n", 0o600)
}

// RemoveProfile forgets a saved profile. Its key goes on working.
func RemoveProfile(name string) error {
	path, err := profilePath(name)
	if err != nil {
		return err
	}
	if err = os.Remove(path); errors.Is(err, fs.ErrNotExist) {
		return errNoProfile(name)
	}
	return err
}

func errNoProfile(name string) error {
	return fault.New(fault.Invalid, "there is no profile %q (saved: %s); pick one with --profile, or run `halfway login`",
		name, cmp.Or(strings.Join(Profiles(), ", "), "none"))
}
