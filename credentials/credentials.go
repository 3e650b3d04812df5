// Package credentials finds the key and the trust with which a program reaches a
// Halfway node. Both agent packages take its Credentials.
package credentials

import (
	"cmp"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"strings"

	"example.com/halfway/internal/fault"
	"example.com/halfway/internal/sas"
	"example.com/halfway/internal/textfile"
)

// The files that a node writes to its data folder.
const (
	ConnectionStringFile = "connection-string"
	CAFile               = "ca.pem"
)

// Credentials say which node to dial, how to trust it, and with which key.
// Printing or logging them shows no secret.
type Credentials struct {
	// Secret is a connection string or an invite.
	Secret string `json:"-"`
	// CA holds the PEM certificates to trust. Without it the system's roots are
	// trusted, and the node's own CA too if Secret is an invite.
	CA string `json:"-"`
	// Namespace lets the operator's key act in a tenant's namespace.
	Namespace string
	// Source says where Load found them.
	Source string
}

func (c Credentials) String() string { return "credentials from " + cmp.Or(c.Source, "the program") }

// GoString keeps the secret out of %#v.
func (c Credentials) GoString() string { return c.String() }

// Load returns the credentials that the halfway command would use: those in
// HALFWAY_CONNECTION_STRING and HALFWAY_CA, else the profile that `halfway login`
// saved, else those in the data folder of a node on this machine.
func Load() (Credentials, error) {
	if secret := os.Getenv("HALFWAY_CONNECTION_STRING"); secret != "" {
		return Credentials{Secret: secret, Source: "HALFWAY_CONNECTION_STRING"}.Trusting(os.Getenv("HALFWAY_CA"))
	}
	switch saved := Profiles(); {
	case len(saved) == 1:
		return LoadProfile(saved[0])
	case len(saved) > 1:
		return LoadProfile(DefaultProfile)
	}
	c, err := loadOperator()
	if errors.Is(err, fs.ErrNotExist) {
		return c, fault.New(fault.Invalid, "there are no credentials on this machine; run `halfway login INVITE`, "+
			"set HALFWAY_CONNECTION_STRING, or start a node here with `halfway serve`")
	}
	return c, err
}

// loadOperator returns the key in the data folder of a node on this machine.
func loadOperator() (Credentials, error) {
	data := DefaultDataDir()
	return LoadFile(filepath.Join(data, ConnectionStringFile), filepath.Join(data, CAFile))
}

// LoadFile reads a connection string or an invite from a file, and the
// certificates to trust from caPath, unless that is empty.
func LoadFile(path, caPath string) (Credentials, error) {
	secret, err := textfile.Read(path)
	if err != nil {
		return Credentials{}, fault.New(fault.Invalid, "cannot read the credentials: %w", err)
	}
	return Credentials{Secret: strings.TrimSpace(secret), Source: path}.Trusting(caPath)
}

// Trusting returns c with the certificates in a PEM file, unless caPath is empty.
func (c Credentials) Trusting(caPath string) (_ Credentials, err error) {
	if caPath == "" {
		return c, nil
	}
	if c.CA, err = textfile.Read(caPath); err != nil {
		return Credentials{}, fault.New(fault.Invalid, "cannot read the CA: %w", err)
	}
	if strings.TrimSpace(c.CA) == "" {
		return Credentials{}, fault.New(fault.Invalid, "the CA file %s is empty; copy ca.pem from the node's data folder", caPath)
	}
	return c, nil
}

// DefaultDataDir is where a node keeps its data unless told otherwise:
// HALFWAY_DATA, else the user's data folder. It is empty if there is no home.
func DefaultDataDir() string {
	if dir := os.Getenv("HALFWAY_DATA"); dir != "" {
		return dir
	}
	if dir := os.Getenv("XDG_DATA_HOME"); dir != "" {
		return filepath.Join(dir, "halfway")
	}
	home, err := os.UserHomeDir()
	switch {
	case err != nil:
		return ""
	case runtime.GOOS == "windows":
		return filepath.Join(home, "AppData", "Local", "halfway")
	case runtime.GOOS == "darwin":
		return filepath.Join(home, "Library", "Application Support", "halfway", "data")
	default:
		return filepath.Join(home, ".local", "share", "halfway")
	}
}

// Validate reports whether Secret is a well-formed connection string or invite.
func (c Credentials) Validate() (err error) {
	if sas.IsInvite(c.Secret) {
		_, err = sas.ParseInvite(c.Secret)
	} else {
		_, err = sas.ParseConnection(c.Secret)
	}
	return err
}
