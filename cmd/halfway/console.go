package main

import (
	"cmp"
	"fmt"
	"io"
	"net/http"
	"os/exec"
	"runtime"
	"strings"

	"github.com/spf13/cobra"

	"example.com/halfway/internal/frontend/console"
)

func consoleCommand(a *app) *cobra.Command {
	var admin string
	var noOpen bool
	command := &cobra.Command{
		Use:   "console",
		Short: "Open the web console, signed in",
		Long:  "Print a link that signs in to the console with your key, and in a terminal open it. The link works once, within two minutes.",
		Args:  cobra.NoArgs,
		RunE: func(command *cobra.Command, _ []string) error {
			link, err := call[console.Link](command.Context(), a, http.MethodPost, console.LinksPath, nil)
			if err != nil {
				return err
			}
			origin := strings.TrimSuffix(cmp.Or(withHost("127.0.0.1", admin), link.Admin), "/")
			if !strings.Contains(origin, "://") {
				origin = "http://" + origin
			}
			url := origin + "/#code=" + link.Code
			// An address that the node gave is opened only if it is this machine's.
			if !noOpen && !a.json && isTerminal(a.stdout) && (admin != "" || link.IsLocal()) {
				openInBrowser(url)
			}
			return a.print(map[string]string{"url": url}, func(w io.Writer) { fmt.Fprintln(w, printable(url)) })
		},
	}
	command.Flags().StringVar(&admin, "admin", "", "the `address` at which your browser reaches the admin port (default: the node's own)")
	command.Flags().BoolVar(&noOpen, "no-open", false, "only print the link")
	return command
}

// openInBrowser does its best: without a desktop, the printed link remains.
func openInBrowser(url string) {
	opener := map[string][]string{"darwin": {"open"}, "windows": {"rundll32", "url.dll,FileProtocolHandler"}}[runtime.GOOS]
	if opener == nil {
		opener = []string{"xdg-open"}
	}
	_ = exec.Command(opener[0], append(opener[1:], url)...).Start() //nolint:gosec,noctx // a fixed program, which outlives this one
}
