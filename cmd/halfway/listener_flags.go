package main

import (
	"os"
	"path/filepath"

	"github.com/spf13/pflag"

	"example.com/halfway/credentials"
	listener "example.com/halfway/listener-agent"
)

// listenerFlags are those of the commands that serve a name.
type listenerFlags struct {
	linkFlags
	listed, shared bool
	identity       string
}

func (f *listenerFlags) add(flags *pflag.FlagSet) {
	f.linkFlags.add(flags)
	flags.BoolVar(&f.listed, "listed", false, "show the name in the registry to callers without a key")
	flags.BoolVar(&f.shared, "shared", false, "let several listeners serve the name")
	flags.StringVar(&f.identity, "identity", "", "the `file` with the key that consumers may pin (default: in the user's settings)")
}

func (f *listenerFlags) options(a *app) ([]listener.Option, error) {
	webSocket, err := f.webSocket()
	options := []listener.Option{listener.Logger(a.logger()), listener.OfflineGrace(f.offlineGrace)}
	add := func(wanted bool, option listener.Option) {
		if wanted {
			options = append(options, option)
		}
	}
	add(f.listed, listener.Listed())
	add(f.shared, listener.Shared())
	add(f.noDirect, listener.NoDirect())
	add(webSocket, listener.WebSocketOnly())
	return append(options, listener.IdentityFile(f.identityFile(a))), err
}

// identityFile is "" where nothing can be kept, as in a read-only container.
func (f *listenerFlags) identityFile(a *app) string {
	if f.identity != "" {
		return f.identity
	}
	dir, err := credentials.ConfigDir()
	if err == nil {
		if err = os.MkdirAll(dir, 0o700); err == nil {
			return filepath.Join(dir, "identity.pem")
		}
	}
	a.logger().Info("the listener's fingerprint will change at each start; pass --identity to keep it", "error", err)
	return ""
}
