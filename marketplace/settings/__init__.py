from marketplace.settings.accounts import *
