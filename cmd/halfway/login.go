package main

import (
	"cmp"
	"fmt"
	"io"
	"net/http"
	"os"
	"strings"

	"github.com/spf13/cobra"

	"example.com/halfway/credentials"
	"example.com/halfway/internal/dial"
	"example.com/halfway/internal/fault"
	"example.com/halfway/internal/frontend/native"
	"example.com/halfway/internal/textfile"
)

func loginCommand(a *app) *cobra.Command {
	return &cobra.Command{
		Use:   "login INVITE|-",
		Short: "Check an invite with its node, and save it",
		Long:  "Check an invite, or a connection string, with its node and save it. With - it is read from standard input, which keeps it out of the shell's history.",
		Args:  cobra.ExactArgs(1),
		RunE: func(command *cobra.Command, args []string) (err error) {
			c := credentials.Credentials{Secret: args[0]}
			if c.Secret == "-" {
				if c.Secret, err = textfile.ReadAll(a.stdin); err != nil {
					return err
				}
			}
			if err := c.Validate(); err != nil && !strings.Contains(c.Secret, "=") {
				return fault.New(fault.Invalid, "that is not a whole invite; copy all of the word that starts with hw1_ from `halfway key create`")
			}
			if c, err = c.Trusting(os.Getenv("HALFWAY_CA")); err != nil {
				return err
			}
			node, err := dial.New(c)
			if err != nil {
				return err
			}
			identity, err := dial.Call[native.Identity](command.Context(), node, http.MethodGet, "/$api/whoami", nil)
			if err != nil {
				return err
			}
			name := cmp.Or(a.profile, credentials.DefaultProfile)
			earlier, _ := credentials.LoadProfile(name) // there may be none
			path, err := c.SaveProfile(name)
			if err != nil {
				return err
			}
			if was, err := dial.New(earlier); err == nil && !a.json && earlier.Source == "profile "+name && (was.KeyName() != node.KeyName() || was.Address() != node.Address()) {
				fmt.Fprintf(a.stderr, "This replaces the login with key %s at %s. To keep several, pass --profile NAME.\n", printable(was.KeyName()), printable(was.Address()))
			}
			return a.printLine(identity, "Logged in to %s with key %s (%s on /%s). Saved in %s",
				node.Address(), identity.Key, identity.Rights, identity.Path, path)
		},
	}
}

func logoutCommand(a *app) *cobra.Command {
	return &cobra.Command{
		Use:   "logout",
		Short: "Forget a saved login; its key goes on working",
		Args:  cobra.NoArgs,
		RunE: func(*cobra.Command, []string) error {
			name := cmp.Or(a.profile, credentials.DefaultProfile)
			if saved := credentials.Profiles(); a.profile == "" && len(saved) == 1 {
				name = saved[0]
			}
			if err := credentials.RemoveProfile(name); err != nil {
				return err
			}
			return a.printLine(map[string]string{"removed": name}, "Removed profile %s.", name)
		},
	}
}

// withOperatorHint helps someone on the node's own machine, whose login hides the operator's key.
func (a *app) withOperatorHint(err error) error {
	if !fault.Refused(err) || a.profile != "" {
		return err
	}
	used, _ := a.credentials()
	operator, absent := credentials.LoadProfile(credentials.OperatorProfile)
	if absent != nil || !strings.HasPrefix(used.Source, "profile ") || operator.Source == used.Source {
		return err
	}
	return fmt.Errorf("%w\nThat is the key of %s. For the key of the node on this machine, pass --profile %s", err, used.Source, credentials.OperatorProfile)
}

func whoamiCommand(a *app) *cobra.Command {
	return &cobra.Command{
		Use:   "whoami",
		Short: "Show the node, key and rights in use",
		Args:  cobra.NoArgs,
		RunE: func(command *cobra.Command, _ []string) error {
			identity, err := call[native.Identity](command.Context(), a, http.MethodGet, "/$api/whoami", nil)
			if err != nil {
				return err
			}
			c, err := a.credentials()
			if err != nil {
				return err
			}
			return a.print(identity, func(w io.Writer) {
				fmt.Fprintf(w, "Node\t%s\nNamespace\t%s\nKey\t%s\nRights\t%s\nPath\t/%s\nExpires\t%s\nFrom\t%s\n",
					printable(identity.Node), printable(identity.Namespace), printable(identity.Key),
					identity.Rights, identity.Path, showTime(identity.Expires, "never"), printable(c.Source))
			})
		},
	}
}
