package listener

import (
	"errors"
	"io/fs"

	"example.com/halfway/internal/fault"
	"example.com/halfway/internal/textfile"
	"example.com/halfway/relay"
)

func loadIdentity(path string) (identity *relay.Identity, err error) {
	text, err := textfile.Read(path)
	if errors.Is(err, fs.ErrNotExist) {
		// Another listener may be making it at this moment, so read back whichever won.
		if err = textfile.Create(path, relay.NewIdentity().PEM(), 0o600); err == nil || errors.Is(err, fs.ErrExist) {
			text, err = textfile.Read(path)
		}
	}
	if err == nil {
		identity, err = relay.ParseIdentity(string(textfile.TidyPEM(text)))
	}
	if err != nil {
		return nil, fault.New(fault.Invalid, "cannot use the identity file %s: %w", path, err)
	}
	return identity, nil
}
