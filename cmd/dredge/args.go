package main

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/lakedredge/dredge/internal/quantity"
)

func normalizeFlag(_ *pflag.FlagSet, name string) pflag.NormalizedName {
	return pflag.NormalizedName(strings.ReplaceAll(name, "-", "_"))
}

// normalizeArgs rewrites the syntax of Flink's actions into cobra's: a command in
// any case, a long flag after one dash, -D before the command, and a boolean's value as the next word.
func normalizeArgs(root *cobra.Command, args []string) ([]string, error) {
	args, err := unflatten(root, args)
	if err != nil {
		return nil, err
	}
	if args = moveFlinkSettings(args); len(args) == 0 || args[0] == "--help" || args[0] == "-h" || strings.HasPrefix(args[0], cobra.ShellCompRequestCmd) {
		return append([]string{}, args...), nil // nil would make cobra read os.Args
	}
	if command := commandNamed(root, args[0]); command != nil {
		rest, err := joinValues(command, args[1:])
		return append([]string{command.Name()}, rest...), err
	} else if err := refuseLackedAction(args[0]); err != nil {
		return nil, err
	} else if args[0] != "" && args[0][0] != '-' {
		return args, unknownCommand(root, args[0])
	}
	// Cobra would find a command among the flags, and run it without joinValues' checks.
	for _, word := range args {
		if command := commandNamed(root, word); command != nil {
			return nil, fmt.Errorf("the command comes first: dredge %s FLAGS", command.Name())
		}
	}
	return args, nil
}

func commandNamed(root *cobra.Command, word string) *cobra.Command {
	if i := slices.IndexFunc(root.Commands(), func(c *cobra.Command) bool { return c.Name() == commandName(word) }); i >= 0 {
		return root.Commands()[i]
	}
	return nil
}

func commandName(word string) string { return strings.ToLower(strings.ReplaceAll(word, "-", "_")) }

// joinValues writes each known flag as --name=value.
func joinValues(command *cobra.Command, args []string) (joined []string, err error) {
	given := map[string]string{}
	for i := 0; i < len(args); i++ {
		if args[i] == "--" {
			return append(joined, args[i:]...), nil
		}
		name, value, hasValue := strings.Cut(strings.TrimLeft(args[i], "-"), "=")
		flag := command.Flags().Lookup(name)
		if flag == nil || !strings.HasPrefix(args[i], "-") {
			joined = append(joined, args[i])
			continue
		}
		if !hasValue && i+1 < len(args) && isValueOf(command, flag, args[i+1]) {
			i++
			value = args[i]
		} else if !hasValue {
			value = flag.NoOptDefVal
		}
		// An unset shell variable must not widen --table to the whole database.
		if strings.TrimSpace(value) == "" {
			return nil, fmt.Errorf("--%s needs a value", flag.Name)
		}
		// Nor may a later value undo --dry_run, or an earlier --excluding_tables. A
		// cluster's flags choose no files, and launchers override them as Beam allows.
		if earlier, repeated := given[flag.Name]; repeated && !isClusterFlag(flag) && contradict(flag, earlier, value) {
			return nil, fmt.Errorf("--%s is given twice, with different values; it takes one", flag.Name)
		}
		given[flag.Name] = value
		joined = append(joined, "--"+flag.Name+"="+value)
	}
	return joined, nil
}

// hasFlag reports whether a command line gives a flag that value, whatever else is wrong with it.
func hasFlag(args []string, flag, want string) bool {
	for i, arg := range args {
		if arg == "--" {
			break
		}
		name, value, hasValue := strings.Cut(strings.TrimLeft(arg, "-"), "=")
		if !hasValue && i+1 < len(args) {
			value = args[i+1]
		}
		if strings.HasPrefix(arg, "-") && string(normalizeFlag(nil, name)) == flag && value == want {
			return true
		}
	}
	return false
}

// contradict reports whether a flag that is given both values would drop one.
func contradict(flag *pflag.Flag, first, second string) bool {
	switch flag.Value.(type) {
	case pflag.SliceValue:
		return false
	case *strictBool:
		return !strings.EqualFold(first, second)
	}
	return first != second
}

// flagShape fits a misspelt flag too, but not a negative number.
var flagShape = regexp.MustCompile(`^-[-\pL]`)

// isValueOf never takes a flag for a value: "--audit_log --dry_run" would delete.
func isValueOf(command *cobra.Command, flag *pflag.Flag, word string) bool {
	switch {
	case flagShape.MatchString(word):
		return false
	case flag.NoOptDefVal == "":
		return true
	case strings.HasPrefix(word, "-"):
		return false
	}
	// After a boolean, another word is a bad value unless the command takes arguments.
	takesArguments := strings.Contains(command.Use, " ")
	return !takesArguments || strings.EqualFold(word, "true") || strings.EqualFold(word, "false")
}

// strictBool takes only true and false. Paimon's action reads "--dry_run yes" as
// false, and deletes.
type strictBool bool

func boolFlag(flags *pflag.FlagSet, value *bool, name, help string) {
	flags.VarPF((*strictBool)(value), name, "", help).NoOptDefVal = "true"
}

func (b *strictBool) Set(text string) error {
	if !strings.EqualFold(text, "true") && !strings.EqualFold(text, "false") {
		return errors.New("write true or false")
	}
	*b = strictBool(strings.EqualFold(text, "true"))
	return nil
}

func (b *strictBool) String() string   { return strconv.FormatBool(bool(*b)) }
func (b *strictBool) Type() string     { return "bool" }
func (b *strictBool) IsBoolFlag() bool { return true }

// positiveInt is a count whose zero value means that it was not given.
type positiveInt int

func positiveFlag(flags *pflag.FlagSet, value *int, name, help string) {
	flags.Var((*positiveInt)(value), name, help)
}

func (n *positiveInt) Set(text string) error {
	value, err := strconv.Atoi(text)
	if err != nil || value < 1 {
		return errors.New("write a whole number of at least 1")
	}
	*n = positiveInt(value)
	return nil
}

func (n *positiveInt) String() string { return strconv.Itoa(int(*n)) }
func (n *positiveInt) Type() string   { return "int" }

// fraction takes 0.5 or 50%.
type fraction float64

func fractionFlag(flags *pflag.FlagSet, value *float64, initial float64, name, help string) {
	*value = initial
	flags.Var((*fraction)(value), name, help)
}

func (f *fraction) Set(text string) error {
	value, err := quantity.Fraction(text)
	*f = fraction(value)
	return err
}

func (f *fraction) String() string { return strconv.FormatFloat(float64(*f), 'g', -1, 64) }
func (f *fraction) Type() string   { return "float64" }

// timeout takes Go's durations as well as those of the other flags, but no bare number.
type timeout time.Duration

func (t *timeout) Set(text string) error {
	length, err := time.ParseDuration(text)
	if err != nil {
		length, err = durationWithUnit(text)
	}
	*t = timeout(length)
	return err
}

func (t *timeout) String() string {
	if *t == 0 {
		return "0"
	}
	return time.Duration(*t).String()
}

func (t *timeout) Type() string { return "duration" }

// durationWithUnit refuses a bare number other than zero, which would count milliseconds.
func durationWithUnit(text string) (time.Duration, error) {
	if n, err := strconv.Atoi(strings.TrimSpace(text)); err == nil && n > 0 {
		return 0, errors.New("add a unit, as in 7d or 12h")
	}
	return quantity.Duration(text)
}

// parseSettings reads repeated key=value flags as Paimon does, and respells the quantities
// that it would refuse. The error does not repeat the text, which may be a secret.
func parseSettings(flag string, pairs []string) (map[string]string, error) {
	settings := map[string]string{}
	for i, pair := range pairs {
		key, value, ok := strings.Cut(pair, "=")
		if key = strings.TrimSpace(key); !ok || key == "" {
			return nil, usagef("--%s takes key=value, and its value number %d is not of that form", flag, i+1)
		}
		settings[key] = quantity.Option(key, strings.TrimSpace(value))
	}
	return settings, nil
}

// unsupportedFlag is one of upstream's flags that dredge does not support.
type unsupportedFlag string

func refuseFlag(flags *pflag.FlagSet, name, why string) {
	flag := flags.VarPF(unsupportedFlag(why), name, "", "")
	flag.Hidden, flag.NoOptDefVal = true, "true"
}

func (r unsupportedFlag) Set(string) error {
	return errors.New("the flag is not supported: " + string(r))
}
func (r unsupportedFlag) String() string { return "" }
func (r unsupportedFlag) Type() string   { return "string" }
