package rest

import (
	"cmp"
	"errors"
	"fmt"
	"net/url"
	"regexp"
	"slices"
	"strings"
)

// Paimon's options for a REST catalog.
const (
	keyURI       = "uri"
	keyWarehouse = "warehouse"
	keyPrefix    = "prefix"
	keyProvider  = "token.provider"
	keyToken     = "token"
	headerPrefix = "header."

	keyRegion        = "dlf.region"
	keyAlgorithm     = "dlf.signing-algorithm"
	keyAccessID      = "dlf.access-key-id"
	keyAccessSecret  = "dlf.access-key-secret"
	keySecurityToken = "dlf.security-token"
	keyTokenPath     = "dlf.token-path"
	keyTokenLoader   = "dlf.token-loader"
	keyMetadataURL   = "dlf.token-ecs-metadata-url"
	keyRoleName      = "dlf.token-ecs-role-name"

	// KeyDataTokens and KeyOSSEndpoint say how a table's storage is reached.
	KeyDataTokens  = "data-token.enabled"
	KeyOSSEndpoint = "dlf.oss-endpoint"
)

const (
	providerBearer = "bear" // So Paimon spells it.
	providerDLF    = "dlf"
	loaderECS      = "ecs"
	loaderFile     = "local_file"
)

// Uses reports whether a client reads a setting.
func Uses(key string) bool {
	return strings.HasPrefix(key, headerPrefix) || slices.Contains([]string{
		keyURI, keyPrefix, keyProvider, keyToken, keyRegion, keyAlgorithm, keyAccessID, keyAccessSecret, keySecurityToken,
		keyTokenPath, keyTokenLoader, keyMetadataURL, keyRoleName, KeyDataTokens, KeyOSSEndpoint,
	}, key)
}

func isReference(value string) bool { return strings.HasPrefix(value, "${") }

// Validate returns the first fault in the settings. It resolves no reference.
func Validate(settings map[string]string) error {
	if uri := settings[keyURI]; !isReference(uri) {
		if _, err := parseURI(uri); err != nil {
			return err
		}
	}
	switch provider := providerOf(settings); provider {
	case "":
		return nil
	case providerBearer:
		if settings[keyToken] == "" {
			return errors.New("token.provider=bear needs the setting token")
		}
		return nil
	case providerDLF:
		return validateDLF(settings)
	default:
		return fmt.Errorf("token.provider=%s is not supported: use bear or dlf", provider)
	}
}

// providerOf is empty for a server that asks for no credentials.
func providerOf(settings map[string]string) string {
	provider := strings.ToLower(settings[keyProvider])
	if provider == "bearer" || provider == "" && settings[keyToken] != "" {
		return providerBearer
	}
	return provider
}

// loaderOf is empty if the keys are among the settings.
func loaderOf(settings map[string]string) string {
	if settings[keyTokenPath] != "" {
		return cmp.Or(settings[keyTokenLoader], loaderFile)
	}
	return settings[keyTokenLoader]
}

func validateDLF(settings map[string]string) error {
	switch loader := loaderOf(settings); {
	case loader != "" && loader != loaderECS && loader != loaderFile:
		return fmt.Errorf("%s=%s is not supported: use %s or %s", keyTokenLoader, loader, loaderECS, loaderFile)
	case loader == loaderFile && settings[keyTokenPath] == "":
		return fmt.Errorf("%s=%s needs %s", keyTokenLoader, loader, keyTokenPath)
	case loader == "" && (settings[keyAccessID] == "" || settings[keyAccessSecret] == ""):
		return fmt.Errorf("token.provider=dlf needs %s and %s, or %s, or %s=%s", keyAccessID, keyAccessSecret, keyTokenPath, keyTokenLoader, loaderECS)
	case isReference(settings[keyURI]):
		return nil
	}
	_, err := signerOf(settings, settings[keyURI])
	return err
}

// regionInURI finds cn-hangzhou in pre-cn-hangzhou-vpc.dlf.aliyuncs.com.
var regionInURI = regexp.MustCompile(`(?:pre-)?([a-z]+-[a-z]+(?:-\d+)?)`)

func signerOf(settings map[string]string, uri string) (Signer, error) {
	algorithm := "default"
	if strings.Contains(strings.ToLower(uri), "dlfnext") {
		algorithm = "openapi"
	}
	switch algorithm = cmp.Or(settings[keyAlgorithm], algorithm); algorithm {
	case "openapi":
		return SignOpenAPI, nil
	case "default":
		if region := settings[keyRegion]; region != "" {
			return SignIn(region), nil
		} else if match := regionInURI.FindStringSubmatch(uri); match != nil {
			return SignIn(match[1]), nil
		}
		return nil, fmt.Errorf("token.provider=dlf needs %s, since the uri shows no region", keyRegion)
	}
	return nil, fmt.Errorf("%s=%s is not supported: use default or openapi", keyAlgorithm, algorithm)
}

// parseURI takes a bare host for http, as Paimon does. It never echoes the text, which may hold a password.
func parseURI(uri string) (*url.URL, error) {
	if uri == "" {
		return nil, errors.New("metastore=rest needs the setting uri, the address of the REST catalog")
	} else if !strings.Contains(uri, "://") {
		uri = "http://" + uri
	}
	u, err := url.Parse(strings.TrimRight(uri, "/"))
	if err != nil || u.Hostname() == "" || u.User != nil || u.RawQuery != "" || u.Fragment != "" || u.Scheme != "http" && u.Scheme != "https" {
		return nil, errors.New("the uri of a REST catalog has the form http(s)://host[:port][/path]")
	}
	return u, nil
}
