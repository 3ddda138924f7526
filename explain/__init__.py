"""Why a request went where it did: the list, the drawer, and the explanation as text."""
