/** The Python package's version when this code was built. */
declare const PLUGIN_VERSION: string
