package main

import (
	"context"
	"strings"

	"github.com/spf13/cobra"

	"example.com/halfway/internal/status"
)

func proxyCommand(a *app) *cobra.Command {
	var flags clientFlags
	var root string
	command := &cobra.Command{
		Use:   "proxy LOCAL",
		Short: "Reach many names through one SOCKS5 and HTTP proxy",
		Long: "Serve a SOCKS5 and HTTP proxy at LOCAL, a port on loopback or unix://PATH. A host name is a path in the order of DNS: " +
			"api.office reaches office/api, and so does api with --path office. The port is ignored.",
		Example: "  halfway proxy 1080\n  curl --proxy socks5h://127.0.0.1:1080 http://api.office/",
		Args:    cobra.ExactArgs(1),
		RunE: func(command *cobra.Command, args []string) error {
			ctx := command.Context()
			c, err := flags.client(a)
			if err != nil {
				return err
			}
			defer func() { _ = c.Close() }()
			started := a.publishStart(status.Proxy, root, args[0])
			proxy, err := c.Proxy(ctx, root, args[0])
			started()
			if err != nil {
				return unlessStopped(ctx, err)
			}
			address, path := proxy.Addr().String(), "/"+strings.Trim(root, "/")
			defer a.publishClient(status.Proxy, path, address, c)()
			_ = a.printLine(event{Event: "ready", Address: address, Path: path}, "SOCKS5 and HTTP proxy at %s, for the names under %s", address, path)
			return flags.await(ctx, c, func(ctx context.Context) {
				proxy.Shutdown(ctx)
				c.Shutdown(ctx)
			})
		},
	}
	flags.add(command.Flags())
	command.Flags().StringVar(&root, "path", "/", "the `path` under which host names are looked up")
	return command
}
