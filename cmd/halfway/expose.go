package main

import (
	"context"
	"fmt"
	"io"
	"os"
	"path/filepath"

	"github.com/spf13/cobra"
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

func exposeCommand(a *app) *cobra.Command {
	var flags listenerFlags
	command := &cobra.Command{
		Use:   "expose PATH TARGET",
		Short: "Serve a name by connecting its consumers to a target",
		Long:  "Serve a name by connecting its consumers to TARGET: a port on this machine, HOST:PORT, tcp://HOST:PORT or unix://PATH.",
		Example: "  halfway expose office/db 5432\n" +
			"  halfway expose office/docker unix:///var/run/docker.sock",
		Args: cobra.ExactArgs(2),
		RunE: func(command *cobra.Command, args []string) error {
			return expose(command.Context(), a, &flags, args[0], args[1])
		},
	}
	flags.add(command.Flags())
	return command
}

func expose(ctx context.Context, a *app, flags *listenerFlags, path, target string) error {
	options, err := flags.options(a)
	if err != nil {
		return err
	}
	c, err := a.credentials()
	if err != nil {
		return err
	}
	endpoint, err := listener.Expose(ctx, c, path, target, options...)
	if err != nil {
		return unlessStopped(ctx, err)
	}
	ready := event{Event: "ready", Address: path, Path: path, Target: target, Fingerprint: endpoint.Fingerprint()}
	_ = a.print(ready, func(w io.Writer) {
		fmt.Fprintf(w, "Serving %s from %s\nReach it with: halfway connect %s\nFingerprint, for --pin: %s\n",
			printable(path), printable(target), printable(path), ready.Fingerprint)
	})
	return flags.await(ctx, endpoint, endpoint.Shutdown)
}
