@echo off
rem The command line, on the first Python that can run it. It needs neither the host nor an installation.
rem This file is ASCII, because cmd.exe reads it in whichever code page the console has.
setlocal DisableDelayedExpansion

set "archive=%~dp0..\dsh-custodian.pyz"
set "own_home=%~dp0..\..\..\..\.."
set "runtime=dependencies\python\python.exe"
set "last_used=%own_home%\agent-manager\plugin\python.txt"
set "found="
rem Without a prefix, Python writes .pyc files into its own tree, which may be the Desktop app's.
set "cache=%USERPROFILE%\.cache"
if defined XDG_CACHE_HOME set "cache=%XDG_CACHE_HOME%"
set "bytecode=pycache_prefix=%cache%\dsh-custodian\bytecode"
rem Without these, Python's install manager would download a Python, and the current directory would be searched.
set "PYTHON_MANAGER_AUTOMATIC_INSTALL=false"
set "NoDefaultCurrentDirectoryInExePath=1"

if exist "%last_used%" for /f "usebackq delims=" %%p in ("%last_used%") do (
    set "python=%%p"
    call :try
)
set "python=%DSH_PRIMARY_RUNTIME%\%runtime%"
if defined DSH_PRIMARY_RUNTIME call :try
set "python=%own_home%\dsh-runtimes\dsh-primary-runtime\%runtime%"
call :try
for %%p in (python.exe python3.exe py.exe) do (
    set "python=%%p"
    call :try
)
if defined found goto run

echo dsh-custodian: No Python can run this. Install Python 3.12 to 3.15 from python.org and try again. 1>&2
exit /b 1

:try
if defined found exit /b
"%python%" -X "%bytecode%" "%archive%" probe <nul >nul 2>nul && set "found=%python%"
exit /b

:run
"%found%" -X "%bytecode%" "%archive%" %*
exit /b %errorlevel%
