#include "security/acl.h"
